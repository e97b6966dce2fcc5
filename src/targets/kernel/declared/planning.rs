//! Writes a variant's launches as formulas over the variables, for shipping. It follows the same way
//! through the manifest's conditions and loops that [`Sequence`](super::sequence::Sequence) took for
//! the values at hand, and records the conditions of that way.

use std::collections::HashMap;

use anyhow::{Context, Result};
use graphrun_kernels::{
    Access, Argument, ArgumentTerms, Buffer, DataType, Device, Element, LaunchTerms, Step, Storage,
    TensorMap,
};
use graphrun_tune::{Operator, Term, Value};

use super::launch::{Action, LaunchSpec, LaunchStep, Passed, Repeat, template_words};
use super::{Arg, ArgKind, BufferSpec, DeclaredKernel, Fill, Initial, StorageSpec, TypeSpec};
use crate::input::{Formula, Scope};
use crate::targets::kernel::model::{LaunchPlan, OpenVariables, Work};

/// Returns `None` if the variant breaks a constraint. `scope` is the variant's, without the computed
/// defines, and `work` is what it does on the values at hand.
pub fn plan(
    kernel: &DeclaredKernel,
    device: &Device,
    work: &Work,
    mut scope: Scope,
    open: &OpenVariables,
) -> Result<Option<LaunchPlan>> {
    let mut plan = LaunchPlan::default();
    if !plan.constrain(&kernel.common.sweep.constraints, &scope, open) {
        return Ok(None);
    }
    kernel.common.build.keep_in(&mut plan, &mut scope, open)?;
    let (open, passed, shapes) = (open.clone(), Vec::new(), HashMap::new());
    let mut planner = Planner { kernel, device, work, open, plan, passed, shapes, launched: 0 };
    let mut closing = Vec::new();
    for (position, arg) in kernel.args.iter().enumerate() {
        let passed = match arg.as_buffer().zip(work.buffer(&arg.name)) {
            Some((spec, now)) => {
                planner.buffer((position, arg), spec, now, &scope, &mut closing)?
            }
            None if arg.reaches().is_empty() => vec![planner.argument(arg, &scope)?],
            None => Vec::new(),
        };
        planner.passed.push(passed);
    }
    planner.steps(&kernel.steps, &mut scope)?;
    planner.plan.steps.extend(closing);
    Ok(Some(planner.plan))
}

struct Planner<'a> {
    kernel: &'a DeclaredKernel,
    device: &'a Device,
    work: &'a Work,
    /// These include the counters of the loops that stay loops.
    open: OpenVariables,
    plan: LaunchPlan,
    /// What a launch passes for each of the target's arguments.
    passed: Vec<Vec<ArgumentTerms>>,
    /// The shape of the buffer at each position.
    shapes: HashMap<usize, Vec<Term>>,
    /// How many of the work's launches have been planned.
    launched: usize,
}

impl Planner<'_> {
    fn sizes(&mut self, formulas: &[Formula], scope: &Scope) -> Result<Vec<Term>> {
        formulas.iter().map(|size| Ok(self.plan.term(size, scope, &self.open)?.whole())).collect()
    }

    fn keep_values<'f>(&mut self, all: impl IntoIterator<Item = &'f Formula>, scope: &Scope) {
        all.into_iter().for_each(|formula| self.plan.keep_value(formula, scope, &self.open));
    }

    /// Adds the steps that prepare a buffer, and to `closing` those that hand it back. Returns what a
    /// launch passes for it.
    fn buffer(
        &mut self,
        (position, arg): (usize, &Arg),
        spec: &BufferSpec,
        now: &Buffer,
        scope: &Scope,
        closing: &mut Vec<Step>,
    ) -> Result<Vec<ArgumentTerms>> {
        self.keep_values(spec.element.formulas(), scope);
        let shape = match &spec.shape {
            Some(shape) => self.sizes(shape, scope)?,
            None => now.layout.shape().into_iter().map(Term::from).collect(),
        };
        self.shapes.insert(position, shape.clone());
        let (name, kind, partners) = (&arg.name, &now.element, self.partners(position));
        let bytes = self.plan.bytes(kind, &shape);
        let is_scratch = spec.access == Access::Scratch;
        if (now.storage == Storage::Variable && arg.is_output())
            || (now.storage != Storage::Global && (is_scratch || !partners.is_empty()))
        {
            return Err(arg.place.error(
                "`ship` takes a symbol only as an input, and an image only as an input or an output \
                 that is not swapped; use a buffer in global memory",
            ));
        }
        let mut source = ArgumentTerms::Buffer(name.clone());
        let mut held = name.clone();
        match &spec.initial {
            _ if is_scratch => {
                self.plan.steps.push(Step::Scratch { buffer: name.clone(), bytes: bytes.clone() })
            }
            Initial::Fill(value) if now.storage == Storage::Variable && shape.is_empty() => {
                source = self.value(value, kind, scope).map(|value| self.plan.checked(value))?;
            }
            _ => {
                let pattern = self.first_content(spec, now, scope)?;
                let access = if pattern.is_some() { Access::Out } else { spec.access };
                let buffer = self.plan.add_buffer(name, kind, shape.clone(), access);
                buffer.is_image = matches!(now.storage, Storage::Image(_));
                let copy = |from: &str, to: &str| Step::Copy {
                    from: from.into(),
                    to: to.into(),
                    bytes: bytes.clone(),
                };
                // A swap must not let a launch overwrite an input, or leave one output in another's memory.
                let is_free = |partner: &usize| {
                    !self.kernel.args[*partner].is_output() && self.partners(*partner) == [position]
                };
                if !(partners.is_empty() || (arg.is_output() && partners.iter().all(is_free))) {
                    held = format!("copy of {name}");
                    self.plan
                        .steps
                        .push(Step::Scratch { buffer: held.clone(), bytes: bytes.clone() });
                    self.plan.steps.extend((access != Access::Out).then(|| copy(name, &held)));
                }
                let fill =
                    |pattern| Step::Fill { buffer: held.clone(), bytes: bytes.clone(), pattern };
                self.plan.steps.extend(pattern.map(fill));
                closing
                    .extend((arg.is_output() && !partners.is_empty()).then(|| copy(&held, name)));
            }
        }
        for (program, _) in self
            .work
            .programs
            .iter()
            .enumerate()
            .filter(|(_, program)| program.variables.contains(name))
        {
            let (symbol, from, bytes) = (name.clone(), source.clone(), bytes.clone());
            self.plan.steps.push(Step::SetSymbol { program, symbol, from, bytes });
        }
        let mut passed = vec![ArgumentTerms::Buffer(held)];
        if let StorageSpec::Tensor(steps) = &spec.storage {
            let strides = StorageSpec::strides(kind, &shape, &self.sizes(steps, scope)?);
            passed.extend(
                strides.into_iter().map(|bytes| ArgumentTerms::Number(Element::U32, bytes)),
            );
        }
        Ok(passed)
    }

    /// The positions of the arguments with which one is swapped.
    fn partners(&self, position: usize) -> Vec<usize> {
        let pairs = LaunchStep::swaps(&self.kernel.steps)
            .into_iter()
            .filter(|pair| pair.contains(&position));
        let mut partners = Vec::from_iter(pairs.map(|[first, second]| first + second - position));
        partners.dedup();
        partners
    }

    /// The bytes that an `out` buffer is filled with before the launches, if a driver can repeat
    /// them. Any other first content is the application's to give.
    fn first_content(
        &mut self,
        spec: &BufferSpec,
        now: &Buffer,
        scope: &Scope,
    ) -> Result<Option<Vec<u8>>> {
        let Initial::Fill(fill @ Fill::Constant(formulas, _)) = &spec.initial else {
            return Ok(None);
        };
        if !spec.is_cleared || now.storage != Storage::Global {
            return Ok(None);
        }
        self.keep_values(formulas, scope);
        let value = fill.value(&now.element, scope)?;
        let repeats = |period: &usize| {
            value.len() % period == 0 && value[*period..] == value[..value.len() - period]
        };
        Ok([4, 2, 1].into_iter().find(repeats).map(|period| value[..period].into()))
    }

    fn value(&mut self, fill: &Fill, kind: &DataType, scope: &Scope) -> Result<ArgumentTerms> {
        let mut numbers = Vec::new();
        for (offset, element, formula) in fill.constants(kind)? {
            match formula.specialise(scope, &self.open).filter(|_| formula.reads_any(&self.open)) {
                // C has no portable floats of 8 or 16 bits.
                Some(term) if !element.is_float() || element.size() >= 4 => {
                    numbers.push((offset, element, term))
                }
                _ => self.keep_values([formula], scope),
            }
        }
        Ok(ArgumentTerms::Value { bytes: fill.value(kind, scope)?, numbers, kind: None })
    }

    /// An argument that is no buffer.
    fn argument(&mut self, arg: &Arg, scope: &Scope) -> Result<ArgumentTerms> {
        let mut resolve = |kind: &TypeSpec| {
            self.keep_values(kind.formulas(), scope);
            kind.resolve(scope, self.device.language)
        };
        Ok(match &arg.kind {
            ArgKind::Value(kind, fill) => {
                let kind = resolve(kind)?;
                self.value(fill, &kind, scope)?
            }
            ArgKind::Local(kind, shape) => {
                let (kind, shape) = (resolve(kind)?, self.sizes(shape, scope)?);
                ArgumentTerms::Local(self.plan.bytes(&kind, &shape))
            }
            ArgKind::Null => ArgumentTerms::null(),
            ArgKind::TensorMap(spec) => {
                self.keep_values(spec.tile.iter().chain(&spec.swizzle), scope);
                let like = self
                    .work
                    .buffer(&self.kernel.args[spec.buffer].name)
                    .context("a buffer is missing")?;
                let map =
                    spec.over((&self.held(spec.buffer), like), &self.shapes[&spec.buffer], scope)?;
                for extent in &map.extents {
                    self.plan.require_within(extent, 1_i64, 1_i64 << 32);
                }
                for stride in &map.strides {
                    self.plan.require(
                        (stride.clone() % Term::from(TensorMap::ALIGNMENT))
                            .with(Operator::Equal, 0_i64),
                    );
                }
                ArgumentTerms::TensorMap(map.into())
            }
            ArgKind::Pointers(positions) => {
                let of = Vec::from_iter(positions.iter().map(|position| self.held(*position)));
                let (buffer, bytes) = (Argument::pointer_table(&of), Term::from(8 * of.len()));
                self.plan.steps.push(Step::Scratch { buffer: buffer.clone(), bytes });
                self.plan.steps.push(Step::Pointers { buffer: buffer.clone(), of });
                ArgumentTerms::Buffer(buffer)
            }
            ArgKind::Sampler(sampler) => ArgumentTerms::Sampler(*sampler),
            ArgKind::Buffer(_) => ArgumentTerms::Buffer(arg.name.clone()),
        })
    }

    fn steps(&mut self, steps: &[LaunchStep], scope: &mut Scope) -> Result<()> {
        for LaunchStep { condition, action } in steps {
            if let Some(condition) = condition {
                self.plan.keep_truth(condition, scope, &self.open);
                if !condition.value(scope)?.is_true() {
                    continue;
                }
            }
            match action {
                Action::Launch(launch) => self.launch(launch, scope.clone())?,
                Action::Repeat(repeat) => {
                    let outer = (self.open.clone(), scope.fixed.get(&repeat.counter).cloned());
                    self.repeat(repeat, scope)?;
                    self.open = outer.0;
                    scope.fixed.extend(outer.1.map(|value| (repeat.counter.clone(), value)));
                }
            }
        }
        Ok(())
    }

    /// A loop stays one if each pass of the work at hand has the plan of the first. Any other is
    /// written out, for this number of passes.
    fn repeat(&mut self, repeat: &Repeat, scope: &mut Scope) -> Result<()> {
        let (passes, first) = (repeat.count.size(scope)?, self.launched);
        let (outer, outer_open) = (std::mem::take(&mut self.plan), self.open.clone());
        // The variable's name is one that no manifest and no enclosing loop has.
        let counter = format!("{} {}", repeat.counter, self.open.len());
        for name in [&counter, &repeat.counter] {
            self.open.insert(name.clone(), Term::variable(&counter, false));
        }
        let mut bodies = Vec::new();
        for pass in 0..passes {
            self.pass(repeat, pass, scope)?;
            let body = std::mem::take(&mut self.plan);
            bodies.extend((bodies.len() < 2 && bodies.first() != Some(&body)).then_some(body));
        }
        (self.plan, self.open) = (outer, outer_open);
        let Ok([body]) = <[_; 1]>::try_from(bodies) else {
            self.keep_values([&repeat.count], scope);
            self.open.shift_remove(&repeat.counter);
            self.launched = first;
            return (0..passes).try_for_each(|pass| self.pass(repeat, pass, scope));
        };
        let count = self.plan.term(&repeat.count, scope, &self.open)?.whole();
        self.plan.require(Term::Integer(0).with(Operator::AtMost, count.clone()));
        let mut steps = Vec::new();
        for condition in body.conditions {
            match condition.mentions(&counter) {
                true => steps.push(Step::Require { condition }),
                false => self.plan.require(condition),
            }
        }
        steps.extend(body.steps);
        self.plan.steps.push(Step::Repeat { counter, count, steps });
        Ok(())
    }

    fn pass(&mut self, repeat: &Repeat, pass: usize, scope: &mut Scope) -> Result<()> {
        scope.fixed.insert(repeat.counter.clone(), Value::Int(pass as i64));
        self.steps(&repeat.steps, scope)?;
        for pair in &repeat.swaps {
            self.plan.steps.push(Step::Swap { buffers: pair.map(|position| self.held(position)) });
        }
        Ok(())
    }

    /// The name by which the steps know the buffer at a position.
    fn held(&self, position: usize) -> String {
        match &self.passed[position][0] {
            ArgumentTerms::Buffer(name) => name.clone(),
            _ => String::new(),
        }
    }

    fn launch(&mut self, spec: &LaunchSpec, mut scope: Scope) -> Result<()> {
        let now = &self.work.launches[self.launched];
        self.launched += 1;
        spec.build.keep_in(&mut self.plan, &mut scope, &self.open)?;
        self.plan.keep(template_words(&spec.entry), &scope, &self.open);
        let mut global = self.sizes(&spec.size, &scope)?;
        let mut sizes_if_given = |given: &Option<Vec<_>>| {
            given.as_ref().map(|sizes| self.sizes(sizes, &scope)).transpose()
        };
        let (local, cluster) = (sizes_if_given(&spec.local)?, sizes_if_given(&spec.cluster)?);
        for (groups, side) in
            global.iter_mut().zip(local.iter().flatten()).filter(|_| spec.counts_groups)
        {
            *groups = groups.clone() * side.clone();
        }
        let mut arguments = Vec::new();
        for passed in spec.passed(&self.kernel.args, &self.work.programs[now.program].source) {
            match (passed, passed.arg(&self.kernel.args)) {
                (Passed::Declared(position), arg) if arg.reaches().is_empty() => {
                    arguments.extend_from_slice(&self.passed[*position])
                }
                (_, arg) => arguments.push(self.argument(arg, &scope)?),
            }
        }
        let shared_bytes = self.sizes(spec.shared_bytes.as_slice(), &scope)?;
        arguments.extend(shared_bytes.into_iter().map(ArgumentTerms::Local));
        let (program, cooperative) = (now.program, now.is_cooperative);
        // A Triton kernel's size counts blocks, which get their threads once it is compiled.
        let is_triton = self.work.programs[program].is_triton();
        let local = local.or(is_triton.then(|| vec![Term::Integer(1); global.len()]));
        let launch = LaunchTerms {
            program,
            cluster,
            cooperative,
            ..LaunchTerms::new(&now.entry, global, local, arguments)
        };
        self.plan.add_launch(launch, now, self.device);
        Ok(())
    }
}

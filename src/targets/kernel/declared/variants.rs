//! Evaluates a declared kernel's formulas for one problem and one variant.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Error, Result};
use graphrun_kernels::{Argument, Buffer, DataType, Device, Language, Layout, Program};
use graphrun_tune::Space;
use parking_lot::Mutex;

use super::argument::sizes;
use super::sequence::{Sequence, Slot, Sources, paths};
use super::{
    Arg, ArgKind, BufferSpec, DeclaredKernel, Initial, LaunchStep, ReferenceKernel, ReferenceSpec,
    SEED, mistakes, planning,
};
use crate::input::{Misfit, Scope, Values};
use crate::recipe::Context;
use crate::sweep::{ArrayFile, CheckSpec, Data, Draw, SweepSpec, reference_params};
use crate::targets::kernel::model::{
    LaunchPlan, OpenVariables, ParameterNames, Problem, Reference, ScriptInput, Shippable, Variant,
    Variants, Work, WorkBuffer,
};

/// How many generated or converted arrays are kept for each argument.
const KEPT_ARRAYS: usize = 3;

struct DeclaredVariants {
    declared: Arc<DeclaredKernel>,
    /// The target's own source is under the empty list of paths.
    sources: Arc<Sources>,
    scope: Scope,
    vars: Values,
    /// The space of the problem that was tuned, whose variants lend their parameters to the reference.
    space: Arc<Space>,
    device: Device,
    /// The files that were read, in the order of [`DeclaredKernel::arrays`].
    arrays: Vec<Arc<Data>>,
    reference: Option<Arc<Reference>>,
    /// Each argument's most recent data. Most variants need the same, so it is made only once.
    recent: Mutex<HashMap<String, Vec<Arc<Data>>>>,
}

impl DeclaredKernel {
    /// Reads a problem's arrays, and plans its reference.
    pub fn problem<'a>(
        self: &Arc<Self>,
        cx: &Context,
        device: &Device,
        sources: Arc<Sources>,
        (label, vars): &(String, Values),
        space: Arc<Space>,
    ) -> Result<Problem<'a>> {
        let variants = self.variants(cx, device, sources, vars, Arc::clone(&space))?;
        Ok(Problem::new(label.clone(), vars.clone(), space, Box::new(variants)))
    }

    fn variants(
        self: &Arc<Self>,
        cx: &Context,
        device: &Device,
        sources: Arc<Sources>,
        vars: &Values,
        space: Arc<Space>,
    ) -> Result<DeclaredVariants> {
        let mut variants = DeclaredVariants {
            space,
            declared: Arc::clone(self),
            sources,
            scope: self.common.scope(device, vars),
            vars: vars.clone(),
            device: device.clone(),
            arrays: self.arrays().map(|file| file.read(cx, vars)).collect::<Result<_>>()?,
            reference: None,
            recent: Mutex::default(),
        };
        if let Some(spec) = &self.reference {
            variants.reference = Some(Arc::new(variants.plan_reference(spec)?));
        }
        Ok(variants)
    }
}

impl Variants for DeclaredVariants {
    fn variant(&self, params: Values) -> Result<Variant> {
        let work = or_misfit(self.checked_work(&mut self.scope.for_variant(&params), &params))?;
        Ok(Variant { params, work })
    }

    fn baseline(&self, name: &str, params: &Values) -> Result<Result<Work, String>> {
        let (kernel, mut scope) =
            (&self.declared.baseline_kernels[name], self.scope.for_variant(params));
        or_misfit(
            self.reference_work(kernel, &mut scope, params)
                .and_then(|work| self.with_checks(work, &scope)),
        )
    }

    fn formulas(&self, params: &Values) -> Result<Option<(&SweepSpec, Scope)>> {
        self.declared.common.for_variant(&self.scope, params).map(Some)
    }

    fn shippable(&self) -> Option<&dyn Shippable> {
        Some(self)
    }

    fn check_argument_names(&self, work: &Work, names: &ParameterNames) -> Result<()> {
        mistakes::refuse_swapped_arguments(&self.declared, work, names)
    }

    fn reference_like(&self, params: &Values) -> Result<Option<(Work, Error)>> {
        let Some(ReferenceSpec::Kernel(kernel)) = &self.declared.reference else { return Ok(None) };
        let Some(error) = mistakes::lent_parameters(kernel, params) else { return Ok(None) };
        let params = params.clone().into_iter().chain(kernel.params.clone()).collect();
        Ok(self
            .reference_work(kernel, &mut self.scope.for_variant(&params), &params)
            .ok()
            .map(|work| (work, error)))
    }

    fn how_to_repeat(&self, draw: &Draw) -> Option<String> {
        let seed = self.scope.get(SEED).and_then(|seed| seed.as_i64()).unwrap_or(0);
        self.declared.is_manifest.then(|| draw.how_to_repeat(seed))
    }
}

impl Shippable for DeclaredVariants {
    fn variables(&self) -> Values {
        self.vars.clone().into_iter().filter(|(name, _)| name != SEED).collect()
    }

    fn with<'a>(&'a self, cx: &Context, changed: &Values) -> Result<Box<dyn Shippable + 'a>> {
        let Self { declared, device, sources, space, .. } = self;
        let vars = self.vars.clone().into_iter().chain(changed.clone()).collect();
        Ok(Box::new(declared.variants(
            cx,
            device,
            Arc::clone(sources),
            &vars,
            Arc::clone(space),
        )?))
    }

    fn launch_plan(
        &self,
        params: &Values,
        work: &Work,
        open: &OpenVariables,
    ) -> Result<Option<LaunchPlan>> {
        planning::plan(&self.declared, &self.device, work, self.scope.for_variant(params), open)
    }

    fn further_variants(&self) -> Result<Vec<Values>> {
        Ok(reference_params(&self.declared.common.sweep.space(&self.scope)?, &Values::new()))
    }
}

impl DeclaredVariants {
    /// Describes how the target's reference is computed on this problem.
    fn plan_reference(&self, spec: &ReferenceSpec) -> Result<Reference> {
        let kernel @ ReferenceKernel { params, place, .. } = match spec {
            ReferenceSpec::Script(reference) => {
                let mut reference = reference.clone();
                reference
                    .variables
                    .iter_mut()
                    .for_each(|variables| variables.clone_from(&self.vars));
                return Ok(Reference::Script(reference));
            }
            ReferenceSpec::Kernel(kernel) => kernel,
        };
        let (mut works, mut misfit) = (Vec::new(), None);
        for params in reference_params(&self.space, params) {
            match self.reference_work(kernel, &mut self.scope.for_variant(&params), &params) {
                Ok(work) => works.push(work),
                Err(error) => misfit = Some(error.downcast::<Misfit>()?),
            }
        }
        match misfit.filter(|_| works.is_empty()) {
            Some(misfit) => {
                Err(place.error(format!("the reference does not fit the problem: {misfit}")))
            }
            None => Ok(Reference::Kernel(works, place.clone())),
        }
    }

    fn reference_work(
        &self,
        kernel: &ReferenceKernel,
        scope: &mut Scope,
        params: &Values,
    ) -> Result<Work> {
        let ReferenceKernel { source, language, steps, timeout, .. } = kernel;
        let (common, source) = (&self.declared.common, &self.sources[&paths(source)]);
        let steps = if steps.is_empty() { &self.declared.steps } else { steps };
        let mut program = common.build.program(*language, source, scope, params)?;
        // The target's options are for the compiler of the target's language.
        if *language != common.language {
            program.options.clear();
        }
        Ok(Work { timeout: *timeout, ..self.work(program, steps, scope)? })
    }

    fn checked_work(&self, scope: &mut Scope, params: &Values) -> Result<Work> {
        let DeclaredKernel { common, steps, .. } = &*self.declared;
        let program =
            common.build.program(common.language, &self.sources[&Vec::new()], scope, params)?;
        let work = self.work(program, steps, scope)?;
        mistakes::refuse_redefinitions(&self.declared, &work, params, &self.device)?;
        self.with_checks(work, scope)
    }

    fn with_checks(&self, work: Work, scope: &Scope) -> Result<Work> {
        let DeclaredKernel { args, checks, given_checks, judges, .. } = &*self.declared;
        let mut work = Work { judges: judges.clone(), checks: given_checks.clone(), ..work };
        let mut rules = Vec::new();
        for CheckSpec { rule, file } in checks {
            let arg = args.iter().find(|arg| arg.name == rule.buffer);
            let output = work.buffers.iter().find(|slot| slot.buffer.name == rule.buffer);
            let (Some(file), Some(arg), Some(WorkBuffer { buffer, .. })) = (file, arg, output)
            else {
                rules.push(rule.clone());
                continue;
            };
            let (_, reference) =
                self.array(file, arg, &buffer.element, Some(&buffer.layout.shape()), scope)?;
            work.checks.push(rule.against(reference, &buffer.element));
        }
        work.reference = self.reference.clone().zip((!rules.is_empty()).then_some(rules));
        Ok(work)
    }

    fn work(&self, program: Program, steps: &[LaunchStep], scope: &mut Scope) -> Result<Work> {
        let DeclaredKernel { common, args, .. } = &*self.declared;
        let slots = args.iter().map(|arg| self.slot(arg, scope, program.language));
        let slots = slots.collect::<Result<Vec<_>>>()?;
        let pairs = args.iter().zip(&slots);
        let script_inputs =
            pairs.filter_map(|(arg, slot)| script_input(arg, slot, scope)).collect();
        let mut sequence = Sequence::new(args, slots, &self.sources, program);
        sequence.add(steps, scope)?;
        let mut work = Work { script_inputs, ..sequence.finish(common.sweep.timeout)? };
        // A tensor from a running program may hold an earlier answer, which would hide unwritten elements.
        if work.programs.iter().any(Program::is_triton) {
            // Integers may be indices or counts, in whose place poison would crash or hang the kernel.
            let is_float = |slot: &WorkBuffer| {
                slot.buffer.element.as_number().is_some_and(|element| element.is_float())
            };
            let updated = work.outputs().filter(|slot| slot.data.is_some() && is_float(slot));
            work.maybe_only_written = updated.map(|slot| slot.buffer.name.clone()).collect();
        }
        Ok(work)
    }

    fn slot(&self, arg: &Arg, scope: &Scope, language: Language) -> Result<Slot> {
        let mut passed = Vec::from_iter(arg.evaluate(scope, language)?);
        let Some(BufferSpec { element, shape, initial, access, storage, .. }) = arg.as_buffer()
        else {
            return Ok(Slot { passed, buffer: None });
        };
        let kind = element.resolve(scope, language)?;
        let shape = shape.as_ref().map(|shape| sizes(shape, scope)).transpose()?;
        let (shape, data) = match initial {
            Initial::File(file) => {
                let (shape, data) = self.array(file, arg, &kind, shape.as_deref(), scope)?;
                (shape, Some(data))
            }
            Initial::Fill(fill) => {
                let data = fill.data(&arg.name, &kind, shape.iter().flatten().product(), scope)?;
                (shape.unwrap_or_default(), Some(self.shared(&arg.name, data)))
            }
            Initial::Given(data) => (shape.unwrap_or_default(), Some(Arc::clone(data))),
            Initial::Poison => (shape.unwrap_or_default(), None),
        };
        passed.extend(storage.further_arguments(&kind, &shape, scope, &arg.place)?);
        let storage = storage.resolve(&kind, &shape, language, &arg.place)?;
        let buffer =
            Buffer { storage, ..Buffer::new(&arg.name, kind, Layout::dense(&shape), *access) };
        Ok(Slot { passed, buffer: Some(WorkBuffer::new(buffer, data)) })
    }

    /// Returns equal data that an earlier variant has used, which may have been made already.
    fn shared(&self, argument: &str, data: Arc<Data>) -> Arc<Data> {
        let mut all = self.recent.lock();
        let recent = all.entry(argument.into()).or_default();
        let known = recent.iter().position(|earlier| earlier.id() == data.id());
        let data = known.map_or(data, |at| recent.remove(at));
        recent.insert(0, Arc::clone(&data));
        recent.truncate(KEPT_ARRAYS);
        data
    }

    /// Returns a file's shape and data, after checking them against the argument's.
    fn array(
        &self,
        file: &ArrayFile,
        arg: &Arg,
        kind: &DataType,
        shape: Option<&[usize]>,
        scope: &Scope,
    ) -> Result<(Vec<usize>, Arc<Data>)> {
        let position = self.declared.arrays().position(|other| std::ptr::eq(other, file));
        let data = &self.arrays[position.unwrap_or_default()];
        let has_other_shape = match file.fit(data, kind, shape) {
            Some((stored, data)) if shape.is_none_or(|shape| shape == stored) => {
                return Ok((stored, self.shared(&arg.name, data)));
            }
            fitted => fitted.is_some(),
        };
        let has = data.as_given().map(|array| match file.is_raw {
            true => format!("{} bytes", array.bytes()),
            false => array.describe(),
        });
        let cause = format!(
            "{} holds {}, but the type and shape of `{}` are {kind} {}; change one to fit the other{}",
            file.file.resolve(&scope.fixed).display(),
            has.unwrap_or_default(),
            arg.name,
            shape.map_or("[...]".into(), |shape| format!("{shape:?}")),
            file.advice(data, kind, shape)
        );
        let mut extents =
            arg.as_buffer().into_iter().flat_map(|buffer| buffer.shape.iter().flatten());
        Err(match has_other_shape && extents.any(|extent| extent.varies(scope)) {
            true => Misfit(cause).into(),
            false => file.file.place.error(cause),
        })
    }
}

/// Takes out of the errors the reason why work does not fit its problem.
fn or_misfit(work: Result<Work>) -> Result<Result<Work, String>> {
    work.map(Ok).or_else(|error| Ok(Err(error.downcast::<Misfit>()?.0)))
}

/// An argument as a script gets it, if it has content.
fn script_input(arg: &Arg, slot: &Slot, scope: &Scope) -> Option<ScriptInput> {
    let (shape, data) = match (&slot.buffer, slot.passed.first()?) {
        (Some(WorkBuffer { buffer, data, .. }), _) => (buffer.layout.shape(), data.clone()?),
        (_, Argument::Scalar(scalar)) => (Vec::new(), Data::repeated(scalar.clone(), 1)),
        (_, Argument::Value(kind, bytes)) => {
            (Vec::new(), Data::copies(kind.clone(), bytes.clone(), 1))
        }
        _ => return None,
    };
    let is_tuned = matches!(&arg.kind, ArgKind::Value(_, fill) if fill.varies(scope));
    Some(ScriptInput { name: arg.name.clone(), shape, data, is_tuned })
}

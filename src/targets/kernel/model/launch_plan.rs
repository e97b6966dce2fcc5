//! What a variant does for any values of the variables, as an application must do it.

use std::collections::BTreeSet;

use anyhow::Result;
use graphrun_kernels::{
    Access, Argument, ArgumentTerms, Binary, CallerBuffer, Command, DataType, Device, Element,
    Features, Launch, LaunchTerms, Program, Step, holds, triton,
};
use graphrun_tune::{Operator, Term, Value};
use indexmap::IndexMap;

use super::Work;
use crate::input::{Formula, Scope, Values};

/// The term of each variable that an application may give any number.
pub type OpenVariables = IndexMap<String, Term>;

/// The most blocks along the axes of a CUDA grid.
const MOST_BLOCKS: [i64; 3] = [i32::MAX as i64, 65535, 65535];

/// The steps name their programs by their positions in the variant's [`Work`].
#[derive(Clone, Default, PartialEq)]
pub struct LaunchPlan {
    pub buffers: Vec<CallerBuffer>,
    /// For values that meet these, the variant has the same programs, and takes these steps.
    pub conditions: Vec<Term>,
    pub steps: Vec<Step>,
}

impl LaunchPlan {
    pub fn require(&mut self, condition: Term) {
        if condition != Term::Integer(1) && !self.conditions.contains(&condition) {
            self.conditions.push(condition);
        }
    }

    pub fn require_within(&mut self, number: &Term, least: impl Into<Term>, most: impl Into<Term>) {
        self.require(least.into().with(Operator::AtMost, number.clone()));
        self.require(number.clone().with(Operator::AtMost, most));
    }

    pub fn holds_for(&self, values: &Values) -> bool {
        let lookup = |name: &str| values.get(name).cloned();
        self.conditions.iter().all(|condition| holds(condition, &lookup))
            && Step::unroll(&self.steps, &lookup).is_some()
    }

    /// A formula as a term. If it is more than arithmetic, the variables that it reads must keep
    /// their values.
    pub fn term(&mut self, formula: &Formula, scope: &Scope, open: &OpenVariables) -> Result<Term> {
        if let Some(term) = formula.specialise(scope, open) {
            return Ok(term);
        }
        self.keep(formula.names(), scope, open);
        formula.number(scope)?;
        Ok(Term::of(&formula.value(scope)?).unwrap_or(Term::Integer(0)))
    }

    /// Requires a formula to keep its value, as one that is compiled in must.
    pub fn keep_value(&mut self, formula: &Formula, scope: &Scope, open: &OpenVariables) {
        if !formula.reads_any(open) {
            return;
        }
        match (formula.specialise(scope, open), formula.value(scope)) {
            (Some(_), Ok(Value::Bool(_))) => self.keep_truth(formula, scope, open),
            (Some(term), Ok(value)) if let Some(value) = Term::of(&value) => {
                self.require(term.with(Operator::Equal, value))
            }
            _ => self.keep(formula.names(), scope, open),
        }
    }

    /// Requires a condition to stay true, or to stay false.
    pub fn keep_truth(&mut self, formula: &Formula, scope: &Scope, open: &OpenVariables) {
        if !formula.reads_any(open) {
            return;
        }
        match (formula.specialise(scope, open), formula.value(scope)) {
            (Some(term), Ok(value)) if value.is_true() => self.require(term.truth()),
            (Some(term), Ok(_)) => self.require(term.truth().negated()),
            _ => self.keep(formula.names(), scope, open),
        }
    }

    /// Requires the open variables among these names to keep their values.
    pub fn keep<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n str>,
        scope: &Scope,
        open: &OpenVariables,
    ) {
        for name in names {
            let value = scope.get(name).and_then(|value| Term::of(&value));
            if let Some((variable, value)) = open.get(name).zip(value) {
                self.require(variable.clone().with(Operator::Equal, value));
            }
        }
    }

    /// Requires the constraints, and returns whether they hold now.
    pub fn constrain(&mut self, all: &[Formula], scope: &Scope, open: &OpenVariables) -> bool {
        all.iter().for_each(|constraint| self.keep_truth(constraint, scope, open));
        all.iter().all(|constraint| constraint.value(scope).is_ok_and(|value| value.is_true()))
    }

    /// The bytes in an array.
    pub fn bytes(&mut self, kind: &DataType, shape: &[Term]) -> Term {
        shape.iter().for_each(|extent| {
            self.require(Term::Integer(0).with(Operator::AtMost, extent.clone()))
        });
        let bytes = shape.iter().fold(Term::from(kind.size()), |all, extent| extent.clone() * all);
        self.require(bytes.clone().with(Operator::AtMost, i64::MAX));
        bytes
    }

    /// Adds an array that the application owns.
    pub fn add_buffer(
        &mut self,
        name: &str,
        kind: &DataType,
        mut shape: Vec<Term>,
        access: Access,
    ) -> &mut CallerBuffer {
        let bytes = self.bytes(kind, &shape);
        let (element, size) = match (kind, &kind.parts()[..]) {
            (DataType::Complex(_), _) => (kind.to_string(), kind.size()),
            (DataType::Struct { .. }, _) | (_, [] | [_, _, ..]) => (Element::U8.to_string(), 1),
            (_, [part]) => (part.element.to_string(), part.element.size()),
        };
        shape.extend((size < kind.size()).then(|| Term::from(kind.size() / size)));
        let name = name.into();
        self.buffers.push_mut(CallerBuffer { name, element, shape, bytes, access, is_image: false })
    }

    /// Requires that an argument's numbers fit their types, and works out those that are constant.
    pub fn checked(&mut self, argument: ArgumentTerms) -> ArgumentTerms {
        let argument = argument.folded();
        for (element, number) in argument.numbers() {
            let largest = if element == Element::F32 { f32::MAX.into() } else { f64::MAX };
            match element
                .integer_range()
                .map(|(least, most)| (least as i64, most.min(i64::MAX.into())))
            {
                Some((least, most)) => self.require_within(number, least, most as i64),
                None => self.require_within(number, -largest, largest),
            }
        }
        argument
    }

    /// Adds a launch, and requires that the device can make it. `now` is the same launch for the
    /// values at hand.
    pub fn add_launch(&mut self, mut launch: LaunchTerms, now: &Launch, device: &Device) {
        if let Some(axis) = now.global.iter().position(|size| *size == 0) {
            return self.require(launch.global[axis].clone().with(Operator::Equal, 0_i64));
        }
        let &Features { counts_blocks, passes_local_memory, .. } = device.language.features();
        if counts_blocks && launch.local.is_none() {
            let first =
                launch.global[0].clone().with(Operator::LargestDivisor, Launch::USUAL_BLOCK);
            launch.local =
                Some([vec![first], vec![1_i64.into(); launch.global.len() - 1]].concat());
        }
        launch
            .global
            .iter()
            .for_each(|size| self.require(Term::Integer(1).with(Operator::AtMost, size.clone())));
        let mut items = Term::Integer(1);
        for (axis, (all, side)) in
            launch.global.iter().zip(launch.local.iter().flatten()).enumerate()
        {
            self.require_within(
                side,
                1_i64,
                device.max_work_item_sizes.get(axis).copied().unwrap_or(1),
            );
            self.require((all.clone() % side.clone()).with(Operator::Equal, 0_i64));
            if counts_blocks {
                self.require(all.clone().with(Operator::AtMost, side.clone() * MOST_BLOCKS[axis]));
            }
            items = items * side.clone();
        }
        self.require(items.with(Operator::AtMost, device.max_work_group_size));
        launch.cluster.iter().flatten().for_each(|side| self.require_within(side, 1_i64, 16_i64));
        let mut local_bytes = Term::Integer(0);
        for argument in std::mem::take(&mut launch.arguments) {
            if let ArgumentTerms::Local(bytes) = &argument {
                self.require(
                    Term::from(i64::from(passes_local_memory))
                        .with(Operator::AtMost, bytes.clone()),
                );
                local_bytes = local_bytes + bytes.clone();
            }
            launch.arguments.push(self.checked(argument));
        }
        self.require(local_bytes.with(Operator::AtMost, device.local_memory as usize));
        self.steps.push(Step::Launch(launch));
    }

    /// Adapts the launches of the programs that have a binary here, which are Triton's, to it.
    pub fn complete_triton(
        &mut self,
        programs: &[Program],
        binaries: &[Option<Binary>],
    ) -> Result<()> {
        fn complete(
            steps: &mut Vec<Step>,
            programs: &[Program],
            binaries: &[Option<Binary>],
        ) -> Result<()> {
            for mut step in std::mem::take(steps) {
                match &mut step {
                    Step::Launch(launch) if let Some(binary) = &binaries[launch.program] => {
                        steps.extend(triton::complete_terms(
                            launch,
                            &programs[launch.program],
                            binary,
                        )?);
                    }
                    Step::Repeat { steps, .. } => complete(steps, programs, binaries)?,
                    _ => {}
                }
                steps.push(step);
            }
            Ok(())
        }
        complete(&mut self.steps, programs, binaries)
    }

    /// The steps, which work on copies of these inputs, so that the application's stay as they are.
    pub fn steps_sparing(&self, inputs: &BTreeSet<String>) -> Vec<Step> {
        let spared = self.buffers.iter().filter(|buffer| inputs.contains(&buffer.name));
        let copy = |CallerBuffer { name, bytes, .. }: &CallerBuffer| {
            let (name, copy) = (name.clone(), format!("writable {name}"));
            [
                Step::Scratch { buffer: copy.clone(), bytes: bytes.clone() },
                Step::Copy { from: name.clone(), to: copy.clone(), bytes: bytes.clone() },
                Step::Swap { buffers: [name, copy] },
            ]
        };
        let spared = spared.filter(|buffer| buffer.access == Access::In && !buffer.is_image);
        spared.flat_map(copy).chain(self.steps.iter().cloned()).collect()
    }

    /// Whether the plan makes the launches that the work was checked with.
    pub fn agrees_with(&self, work: &Work, values: &Values) -> bool {
        let Some(commands) = Step::unroll(&self.steps, &|name| values.get(name).cloned()) else {
            return false;
        };
        let planned = commands.iter().filter_map(|command| match command {
            Command::Launch(launch) => Some(essence(launch)),
            _ => None,
        });
        let checked = work.launches.iter().filter(|launch| !launch.global.contains(&0));
        planned.eq(checked.map(essence))
    }
}

/// A launch without what a plan spells differently: the buffers' names, and the values' types.
fn essence(launch: &Launch) -> Launch {
    let untyped = |bytes: &[u8]| Argument::Value(Element::U8.into(), bytes.into());
    let arguments = launch.arguments.iter().filter_map(|argument| match argument {
        Argument::Scalar(scalar) => Some(untyped(scalar.bytes())),
        Argument::Value(_, bytes) => Some(untyped(bytes)),
        Argument::Null => Some(untyped(&Argument::NULL_BYTES)),
        Argument::Buffer(_) | Argument::TensorMap(_) | Argument::Pointers(_) => None,
        Argument::Local(_) | Argument::Sampler(_) => Some(argument.clone()),
    });
    Launch {
        arguments: arguments.collect(),
        local: Some(launch.block()),
        is_timed: true,
        ..launch.clone()
    }
}

//! Unrolls a variant's repeats and conditions into a plain list of launches.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Access, Argument, Launch, Program, Source, Storage, triton};
use graphrun_tune::{Term, Value};

use super::argument::{Arg, ArgKind, positive_sizes, sizes};
use super::launch::{Action, LaunchSpec, LaunchStep, Passed, Repeat, instantiate};
use crate::input::Scope;
use crate::sweep::FileName;
use crate::targets::kernel::model::{Work, WorkBuffer};

/// The most launches and passes in one variant.
const MOST_STEPS: usize = 100_000;

/// Gathered sources, by the paths of their main files.
pub(super) type Sources = HashMap<Vec<String>, Arc<Source>>;

pub(super) fn paths(mains: &[FileName]) -> Vec<String> {
    mains.iter().map(|file| file.path.clone()).collect()
}

/// One of the target's arguments in one variant.
pub(super) struct Slot {
    /// What a launch passes for it.
    pub passed: Vec<Argument>,
    pub buffer: Option<WorkBuffer>,
}

pub(super) struct Sequence<'a> {
    args: &'a [Arg],
    slots: Vec<Slot>,
    sources: &'a Sources,
    /// The program of a launch that has no source or defines of its own.
    base: Program,
    /// For each argument's name, the slot that it stands for at this point.
    holders: Vec<usize>,
    programs: Vec<Program>,
    launches: Vec<Launch>,
    steps_taken: usize,
    /// Why the variant is skipped if it launches nothing.
    emptiness: Option<anyhow::Error>,
}

impl<'a> Sequence<'a> {
    pub fn new(args: &'a [Arg], slots: Vec<Slot>, sources: &'a Sources, base: Program) -> Self {
        let (holders, (programs, launches, steps_taken, emptiness)) =
            ((0..args.len()).collect(), Default::default());
        Self { args, slots, sources, base, holders, programs, launches, steps_taken, emptiness }
    }

    pub fn add(&mut self, steps: &[LaunchStep], scope: &mut Scope) -> Result<()> {
        for LaunchStep { condition, action } in steps {
            if let Some(condition) = condition
                && !condition.value(scope)?.is_true()
            {
                self.emptiness.get_or_insert_with(|| {
                    condition.error(scope, "this is false, so nothing is launched")
                });
                continue;
            }
            self.steps_taken += 1;
            match action {
                Action::Launch(launch) => self.launch(launch, scope)?,
                Action::Repeat(repeat) => self.repeat(repeat, scope)?,
            }
        }
        Ok(())
    }

    fn repeat(&mut self, repeat: &Repeat, scope: &mut Scope) -> Result<()> {
        let Repeat { count, counter, swaps, steps, place } = repeat;
        for &[a, b] in swaps {
            let form = |at: usize| {
                let buffer = &self.slots[at].buffer.as_ref()?.buffer;
                Some((&buffer.element, &buffer.layout, buffer.storage))
            };
            if form(a) != form(b) {
                let (a, b) = (&self.args[a].name, &self.args[b].name);
                return Err(place
                    .at("swap")
                    .error(format!("`{a}` and `{b}` need the same type and shape")));
            }
        }
        let (passes, outer) = (count.size(scope)?, scope.fixed.get(counter).cloned());
        if passes == 0 {
            self.emptiness
                .get_or_insert_with(|| count.error(scope, "this is 0, so nothing is launched"));
        }
        for pass in 0..passes {
            self.steps_taken += 1;
            if self.steps_taken > MOST_STEPS {
                return Err(count.error(
                    scope,
                    format!("this makes more than {MOST_STEPS} launches and passes"),
                ));
            }
            scope.fixed.insert(counter.clone(), Value::Int(pass as i64));
            self.add(steps, scope)?;
            swaps.iter().for_each(|&[a, b]| self.holders.swap(a, b));
        }
        scope.fixed.extend(outer.map(|value| (counter.clone(), value)));
        Ok(())
    }

    fn launch(&mut self, spec: &LaunchSpec, scope: &Scope) -> Result<()> {
        let (scope, mut program) = (&mut scope.clone(), self.base.clone());
        spec.build.add_to(&mut program, scope)?;
        if !spec.source.is_empty() {
            program.source = Arc::clone(&self.sources[&paths(&spec.source)]);
        }
        let entry = instantiate(&spec.entry, scope, &mut program);
        let mut arguments = Vec::new();
        for passed in spec.passed(self.args, &program.source) {
            arguments.extend(self.indirect(passed.arg(self.args), scope)?);
            match passed {
                Passed::Declared(position) => {
                    arguments.extend_from_slice(&self.slots[self.holders[*position]].passed)
                }
                Passed::InPlace(arg) => arguments.extend(arg.evaluate(scope, self.base.language)?),
            }
        }
        if let Some(bytes) = &spec.shared_bytes {
            arguments.push(Argument::Local(bytes.size(scope)?));
        }
        if program.is_triton() {
            let refuse = |cause: &str| spec.size[0].place().error(cause);
            if !spec.counts_groups
                || spec.local.is_some()
                || spec.shared_bytes.is_some()
                || spec.cluster.is_some()
            {
                return Err(refuse(
                    "give a Triton kernel only `grid`, and `num_warps` as a parameter or a define",
                ));
            }
            let buffer = |name: &str| {
                self.slots
                    .iter()
                    .flat_map(|slot| &slot.buffer)
                    .map(|slot| &slot.buffer)
                    .find(|buffer| buffer.name == name)
            };
            triton::specialise(&mut program, &entry, &arguments, buffer)
                .map_err(|cause| refuse(&cause))?;
        }
        let is_same = |other: &Program| {
            Arc::ptr_eq(&other.source, &program.source)
                && (&other.options, &other.defines) == (&program.options, &program.defines)
        };
        let position = self.programs.iter().position(is_same).unwrap_or(self.programs.len());
        self.programs.extend((position == self.programs.len()).then_some(program));
        self.programs[position].require_entry(&entry);

        let local = spec.local.as_ref().map(|local| positive_sizes(local, scope)).transpose()?;
        let is_triton = self.programs[position].is_triton();
        let local = local.or(is_triton.then(|| vec![1; spec.size.len()]));
        let mut global = sizes(&spec.size, scope)?;
        if let Some((zero, _)) =
            spec.size.iter().zip(&global).find(|(size, value)| **value == 0 && size.varies(scope))
        {
            self.emptiness.get_or_insert_with(|| {
                zero.error(scope, "this global size is 0, so nothing is launched")
            });
        }
        for (groups, side) in
            global.iter_mut().zip(local.iter().flatten()).filter(|_| spec.counts_groups)
        {
            *groups = groups.saturating_mul(*side);
        }
        let cluster =
            spec.cluster.as_ref().map(|cluster| positive_sizes(cluster, scope)).transpose()?;
        self.launches.push(Launch {
            program: position,
            cluster,
            is_cooperative: spec.is_cooperative,
            is_timed: spec.is_timed,
            ..Launch::new(&entry, global, local, arguments)
        });
        Ok(())
    }

    /// What is passed for a tensor map or an array of pointers, at this point.
    fn indirect(&self, arg: &Arg, scope: &Scope) -> Result<Option<Argument>> {
        let slots = arg.reaches().iter().flat_map(|at| &self.slots[self.holders[*at]].buffer);
        let buffers = Vec::from_iter(slots.map(|slot| &slot.buffer));
        Ok(match (&arg.kind, &buffers[..]) {
            (_, []) => None,
            (ArgKind::TensorMap(map), [buffer]) => {
                let shape = Vec::from_iter(buffer.layout.shape().into_iter().map(Term::from));
                let map = map.over((&buffer.name, buffer), &shape, scope)?;
                map.try_map(|term| Some(term.eval(&|_| None)?.as_i64()? as u64))
                    .map(Argument::TensorMap)
            }
            _ => {
                Some(Argument::Pointers(buffers.iter().map(|buffer| buffer.name.clone()).collect()))
            }
        })
    }

    /// Gives each buffer the name that stands for it at the end, and that name's role.
    pub fn finish(mut self, timeout: f64) -> Result<Work> {
        let (mut buffers, mut renamed) = (Vec::new(), HashMap::new());
        for (named, &holder) in self.slots.iter().zip(&self.holders) {
            let (Some(role), Some(held)) = (&named.buffer, &self.slots[holder].buffer) else {
                continue;
            };
            let mut slot = held.clone();
            slot.starts_as =
                Some(held.buffer.name.clone()).filter(|name| *name != role.buffer.name);
            slot.buffer.access = match (role.buffer.is_output(), held.data.is_some()) {
                (true, true) => Access::InOut,
                (true, false) => Access::Out,
                (false, true) => Access::In,
                (false, false) => Access::Scratch,
            };
            renamed.insert(
                std::mem::replace(&mut slot.buffer.name, role.buffer.name.clone()),
                &role.buffer.name,
            );
            buffers.push(slot);
        }
        let arguments = self.launches.iter_mut().flat_map(|launch| &mut launch.arguments);
        for name in arguments.flat_map(Argument::buffers_mut) {
            *name = renamed[name].clone();
        }
        // A variant that launches nothing takes no time, so it would win any sweep that has no check.
        let has_output =
            buffers.iter().any(|slot| slot.buffer.is_output() && slot.buffer.size() > 0);
        let is_idle =
            self.launches.iter().all(|launch| !launch.is_timed || launch.global.contains(&0));
        if let Some(reason) =
            self.emptiness.filter(|_| self.launches.is_empty() || (is_idle && has_output))
        {
            return Err(reason);
        }
        let variables = buffers.iter().filter(|slot| slot.buffer.storage == Storage::Variable);
        for name in variables.map(|slot| &slot.buffer.name) {
            let users = self.programs.iter_mut().filter(|program| program.source.mentions(name));
            users.for_each(|program| program.variables.push(name.clone()));
        }
        Ok(Work::new(self.programs, buffers, self.launches, timeout))
    }
}

//! The work of one variant on one problem: its programs, buffers, launches and checks.

use std::sync::Arc;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::{Buffer, HeaderSearch, Job, Launch, Program, WithBundled};

use crate::input::{Array, Format, Place, Values};
use crate::recipe::Files;
use crate::sweep::{Check, CheckRule, Data, Draw, Input};
use crate::targets::judge::Judge;
use crate::targets::script::Script;

/// Everything that is needed to run and check a variant. Variants with equal work share their
/// nodes.
#[derive(Clone)]
pub struct Work {
    /// The programs that the launches use. There is at least one.
    pub programs: Vec<Program>,
    pub buffers: Vec<WorkBuffer>,
    pub launches: Vec<Launch>,
    pub timeout: f64,
    pub checks: Vec<Check>,
    pub judges: Vec<Judge>,
    /// A reference that has yet to run, with a rule for each output that it checks. The sweep
    /// turns these into `checks`.
    pub reference: Option<(Arc<Reference>, Vec<CheckRule>)>,
    /// The arguments that a script is given.
    pub script_inputs: Vec<ScriptInput>,
    /// The checked outputs that start with content only because the front end cannot tell whether
    /// the kernel reads them.
    pub maybe_only_written: Vec<String>,
}

/// What computes the right answer.
pub enum Reference {
    /// Launches. The first of these that compiles is used.
    Kernel(Vec<Work>, Place),
    Script(ReferenceScript),
}

impl Reference {
    pub fn place(&self) -> &Place {
        match self {
            Self::Kernel(_, place) => place,
            Self::Script(reference) => &reference.script.place,
        }
    }
}

/// A command that computes the right answer, or one that calls a Python function for it.
#[derive(Clone)]
pub struct ReferenceScript {
    pub script: Arc<Script>,
    /// The problem's variables, which only a function gets.
    pub variables: Option<Values>,
}

impl ReferenceScript {
    /// The name under which a function's command finds the program that calls it.
    pub const CALLER: &str = ".call.py";

    pub fn is_function(&self) -> bool {
        self.variables.is_some()
    }
}

/// An argument that a script reads from `in/NAME.npy`.
#[derive(Clone)]
pub struct ScriptInput {
    pub name: String,
    pub shape: Vec<usize>,
    pub data: Arc<Data>,
    /// Whether this is a scalar that depends on the tuning parameters. A reference does not get it,
    /// since the right answer cannot depend on it.
    pub is_tuned: bool,
}

impl Work {
    /// The seconds that a launch gets on data that may keep it in a loop for ever.
    pub const MAY_HANG_SECONDS: f64 = 5.0;

    /// Work that nothing checks.
    pub fn new(
        programs: Vec<Program>,
        buffers: Vec<WorkBuffer>,
        launches: Vec<Launch>,
        timeout: f64,
    ) -> Self {
        let (checks, judges, reference, script_inputs) = Default::default();
        let maybe_only_written = Vec::new();
        Self {
            programs,
            buffers,
            launches,
            timeout,
            checks,
            judges,
            reference,
            script_inputs,
            maybe_only_written,
        }
    }

    /// The same work on other random data. The checks whose answer is fixed are left out.
    pub fn redrawn(&self, draw: &Draw) -> Self {
        let mut work = self.clone();
        for slot in &mut work.buffers {
            slot.data = slot.data.as_ref().map(|data| data.redrawn(draw));
            slot.buffer.content = slot.data.as_ref().map(|data| data.id());
        }
        work.script_inputs.iter_mut().for_each(|input| input.data = input.data.redrawn(draw));
        work.checks.retain(|check| check.reference.is_random());
        work.checks.iter_mut().for_each(|check| check.reference = check.reference.redrawn(draw));
        if draw.may_hang() {
            work.timeout = work.timeout.min(Self::MAY_HANG_SECONDS);
        }
        work
    }

    pub fn buffer(&self, name: &str) -> Option<&Buffer> {
        self.buffers.iter().map(|slot| &slot.buffer).find(|buffer| buffer.name == name)
    }

    /// The buffers that start with content.
    pub fn inputs(&self) -> Vec<Input<'_>> {
        let each = self.buffers.iter();
        each.filter_map(|slot| Some(Input { name: &slot.buffer.name, data: slot.data.as_ref()? }))
            .collect()
    }

    /// The job for a worker that holds the programs under these names.
    pub fn job(&self, programs: Vec<Digest>) -> Job {
        let buffers = self.buffers.iter().map(|slot| slot.buffer.clone()).collect();
        Job { programs, buffers, launches: self.launches.clone(), timeout: self.timeout }
    }

    /// Adds every header that the programs' defines lead to.
    pub fn add_headers(&mut self, headers: &HeaderSearch, files: &Files) -> Result<()> {
        let complete = |program| headers.complete(program, &WithBundled(Some(files)));
        self.programs.iter_mut().try_for_each(complete)
    }

    /// The size of all buffers together.
    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(|slot| slot.buffer.size()).fold(0, usize::saturating_add)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &WorkBuffer> {
        self.buffers.iter().filter(|slot| slot.buffer.is_output())
    }

    /// The names of the outputs that a check or a judge covers.
    pub fn checked(&self) -> impl Iterator<Item = &str> {
        let judged = self.judges.iter().map(|judge| judge.buffer.as_str());
        self.checks.iter().map(|check| check.rule.buffer.as_str()).chain(judged)
    }

    /// The names of the other outputs.
    pub fn unchecked(&self) -> impl Iterator<Item = &str> {
        let names = self.outputs().map(|slot| slot.buffer.name.as_str());
        names.filter(|name| self.checked().all(|checked| checked != *name))
    }

    /// The digests of the inputs and references that a worker may need for this work.
    pub fn data_names(&self) -> impl Iterator<Item = Digest> {
        let inputs = self.buffers.iter().filter_map(|slot| slot.buffer.content);
        inputs.chain(self.checks.iter().map(|check| check.reference.id()))
    }
}

/// A buffer together with its initial content.
#[derive(Clone)]
pub struct WorkBuffer {
    pub buffer: Buffer,
    pub data: Option<Arc<Data>>,
    /// The file format in which the buffer is published, if it is an output.
    pub format: Format,
    /// The buffer's name before the first launch, if swaps have changed it.
    pub starts_as: Option<String>,
}

impl WorkBuffer {
    /// The buffer as a script gets it, in row-major order without gaps, if it has content.
    pub fn script_input(&self) -> Option<ScriptInput> {
        let (Buffer { name, layout, .. }, mut data) = (self.buffer.clone(), self.data.clone()?);
        let shape = layout.shape();
        if !layout.is_dense() {
            let (id, padded) = (Digest::of_value(&("gathered", data.id(), &layout)), data);
            data = Data::made(id, f64::MAX, move |cx| {
                let Array { element, bytes, .. } = Array::clone(&*padded.load(cx)?);
                Ok(Array {
                    shape: layout.shape(),
                    bytes: layout.gather(element.size(), bytes),
                    element,
                })
            });
        }
        Some(ScriptInput { name, shape, data, is_tuned: false })
    }

    /// `data` fills the whole buffer, including any gaps in its layout. A buffer without data
    /// starts out poisoned.
    pub fn new(buffer: Buffer, data: Option<Arc<Data>>) -> Self {
        let content = data.as_ref().map(|data| data.id());
        Self { buffer: Buffer { content, ..buffer }, data, format: Format::Npy, starts_as: None }
    }
}

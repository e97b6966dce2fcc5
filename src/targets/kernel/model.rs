//! What a front end says about a kernel target: its problems, and each variant's work on them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::{Buffer, Device, Expectation, Job, Launch, Program, Timing, Tolerance};
use graphrun_tune::{Space, Strategy, Value};

use super::Data;
use crate::input::array::Format;
use crate::input::budget::Budget;
use crate::input::document::Place;
use crate::input::values::{Values, describe};
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::{Artifact, Plan};
use crate::results::{Metrics, Objective, Results};

/// The seconds that one launch may take unless the user says otherwise.
pub const TIMEOUT: f64 = 60.0;
/// How many mismatches are listed unless the user says otherwise.
pub const LISTED: usize = 5;

pub struct KernelTarget {
    /// Where it is defined.
    pub place: Place,
    pub workload: Box<dyn Workload>,
    pub settings: Settings,
}

/// How a target is searched, timed and judged. The command line's choices outrank these.
#[derive(Clone, Default)]
pub struct Settings {
    pub strategy: Option<Strategy>,
    pub budget: Option<Budget>,
    pub seed: u64,
    pub timing: Timing,
    pub objective: Objective,
    pub strictness: Strictness,
    /// Whether to publish the measurements alone, and no output of the winners.
    pub timings_only: bool,
    /// Files of programs that are built already.
    pub packs: Vec<PathBuf>,
    /// Whether the best trial wins as it stands, without the best being timed again.
    pub no_finals: bool,
}

/// When a sweep fails. Under all but the first, a problem whose variants are all skipped is no failure.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Strictness {
    /// If a problem has no valid variant.
    #[default]
    NeedsWinner,
    /// At its end, if any variant failed.
    AnyFailure,
    /// At the first variant that fails.
    FirstFailure,
    Never,
}

pub trait Workload: Send + Sync {
    /// Adds its sweeps to the answer of `graphrun plan`, with no device.
    fn outline(&self, files: &Files, plan: &mut Plan) -> Result<()>;

    /// Refuses what no device could run, or says what lies ahead, before a device is looked for.
    fn check(&self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Reads the sources. The problems are then made one at a time, so that there may be millions.
    fn problems<'a>(&'a self, cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>>;

    /// Further files to publish, which present the measurements in the front end's own form.
    fn reports(&self, _results: &Results) -> Result<BTreeMap<String, Artifact>> {
        Ok(BTreeMap::new())
    }
}

pub struct Problems<'a> {
    pub count: u64,
    pub each: Box<dyn Iterator<Item = Result<Problem<'a>>> + 'a>,
}

pub struct Problem<'a> {
    /// The sweep's name, where the target has several.
    pub sweep: Option<String>,
    /// Tells it from the target's other problems, and names its outputs' folder; empty for an only one.
    pub label: String,
    pub values: Values,
    pub space: Arc<Space>,
    /// Points to try first.
    pub starts: Vec<u64>,
    /// How many evaluations it gets unless the user says otherwise.
    pub budget: Option<u64>,
    pub variants: Box<dyn Variants + 'a>,
}

impl Problem<'_> {
    /// A point of the space, by name.
    pub fn params(&self, point: u64) -> Values {
        self.space
            .params()
            .iter()
            .map(|param| param.name.clone())
            .zip(self.space.point(point))
            .collect()
    }

    /// The point with these values, if there is one.
    pub fn point(&self, params: &Values) -> Option<u64> {
        let values: Option<Vec<Value>> =
            self.space.params().iter().map(|param| params.get(&param.name).cloned()).collect();
        self.space.position(&values?)
    }
}

/// The variants of one problem.
pub trait Variants: Sync {
    fn variant(&self, params: Values) -> Result<Variant>;

    /// The figures that follow from a variant's time.
    fn metrics(&self, params: &Values, time_ms: f64) -> Result<Metrics>;

    /// What messages call a variant; empty for a problem's only one.
    fn name(&self, params: &Values) -> String {
        describe(params)
    }
}

pub struct Variant {
    /// As the trial records them, which may differ from the point's where a value is searched for.
    pub params: Values,
    /// Or why the variant is skipped.
    pub work: Result<Work, String>,
}

/// Variants with equal work share their nodes.
#[derive(Clone)]
pub struct Work {
    pub program: Program,
    pub buffers: Vec<Slot>,
    pub launches: Vec<Launch>,
    pub timeout: f64,
    pub checks: Vec<Check>,
}

impl Work {
    pub(super) fn job(&self, program: Digest) -> Job {
        let buffers = self.buffers.iter().map(|slot| slot.buffer.clone()).collect();
        Job { program, buffers, launches: self.launches.clone(), timeout: self.timeout }
    }

    /// The names of all the data that a worker may need for it.
    pub(super) fn data_names(&self) -> impl Iterator<Item = Digest> {
        self.buffers
            .iter()
            .filter_map(|slot| slot.buffer.content)
            .chain(self.checks.iter().map(|check| check.reference.id()))
    }
}

/// A buffer with its first content.
#[derive(Clone)]
pub struct Slot {
    pub(super) buffer: Buffer,
    pub(super) data: Option<Arc<Data>>,
    /// How it is published, if it is an output.
    pub format: Format,
}

impl Slot {
    /// `data` fills the whole buffer, gaps too; without it, the buffer starts poisoned.
    pub fn new(buffer: Buffer, data: Option<Arc<Data>>) -> Self {
        let content = data.as_ref().map(|data| data.id());
        Self { buffer: Buffer { content, ..buffer }, data, format: Format::Npy }
    }
}

/// What an output must equal.
#[derive(Clone)]
pub struct Check {
    pub buffer: String,
    /// Every `step`-th element of the right answer, in row-major order.
    pub reference: Arc<Data>,
    pub step: usize,
    pub tolerance: Tolerance,
    /// How many mismatches to list.
    pub listed: usize,
}

impl Check {
    /// Of every element.
    pub fn whole(buffer: &str, reference: Arc<Data>, tolerance: Tolerance) -> Self {
        Self { buffer: buffer.into(), reference, step: 1, tolerance, listed: LISTED }
    }

    pub(super) fn expectation(&self) -> Expectation {
        let Self { step, tolerance, listed, .. } = *self;
        Expectation {
            buffer: self.buffer.clone(),
            reference: self.reference.id(),
            step,
            tolerance,
            listed,
        }
    }
}

//! What a front end says about a kernel target: its problems, and each variant's work on them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Device, Timing};
use graphrun_tune::{Space, Strategy, Value};

use super::Work;
use crate::input::budget::Budget;
use crate::input::document::Place;
use crate::input::values::{Values, describe};
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::{Artifact, Plan};
use crate::results::{Metrics, Objective, Results};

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
    pub failure_policy: FailurePolicy,
    /// Whether to publish the measurements alone, and no output of the winners.
    pub timings_only: bool,
    /// Files of programs that are built already.
    pub packs: Vec<PathBuf>,
    /// Whether the best trial wins as it stands, without the best being timed again.
    pub no_finals: bool,
}

/// When a sweep fails. Under all but the first, a problem whose variants are all skipped is no failure.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum FailurePolicy {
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

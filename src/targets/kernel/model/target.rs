//! What a front end says about a kernel target: its problems, and each variant's work on them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::{Device, HeaderSearch, Language, Measurements, Timing, WithBundled};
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
    /// Where the user's file defines the target.
    pub place: Place,
    pub workload: Box<dyn Workload>,
    pub settings: Settings,
}

/// How a target is searched and timed, and what decides its winner. Options on the command line
/// override these settings.
#[derive(Clone, Default)]
pub struct Settings {
    pub strategy: Option<Strategy>,
    pub budget: Option<Budget>,
    /// The most trials under a budget in seconds.
    pub most_trials: Option<u64>,
    pub seed: u64,
    pub timing: Timing,
    pub objective: Objective,
    pub failure_policy: FailurePolicy,
    /// Whether to publish only the measurements, without the winners' outputs.
    pub timings_only: bool,
    /// The packs that may already hold the target's compiled programs.
    pub packs: Vec<PathBuf>,
    /// Whether the best trial wins at once, without the finalists being timed again.
    pub no_finals: bool,
    /// Whether a metric or a requirement needs a variant's resources, such as its registers.
    pub needs_resources: bool,
    pub energy: EnergyUse,
}

/// Which variants have their energy measured, which takes more than a second for each.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum EnergyUse {
    #[default]
    None,
    Finalists,
    /// Every valid variant, because the objective or a requirement depends on the energy.
    Trials,
}

/// Decides when failed variants fail the whole target. A skipped variant has not failed, so only
/// `NeedsWinner` fails a problem whose variants are all skipped.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum FailurePolicy {
    /// The target fails if a problem has no valid variant.
    #[default]
    NeedsWinner,
    /// The target fails after its last trial if any variant has failed.
    AnyFailure,
    /// The target fails as soon as a variant fails.
    FirstFailure,
    /// The target succeeds whatever happens to its variants.
    Never,
}

/// The kernels and problems of a target. Each front end has its own implementation.
pub trait Workload: Send + Sync {
    /// Adds the sizes of the sweeps to the answer of `graphrun plan`, without opening a device.
    fn outline(&self, files: &Files, plan: &mut Plan) -> Result<()>;

    /// The language of the kernels, which decides the back end.
    fn language(&self) -> Language {
        Language::OpenCl
    }

    /// A line that tells the user of an unchecked sweep how to add a check.
    fn how_to_check(&self) -> Option<String> {
        None
    }

    /// A line for the summary about a better way to do the same.
    fn advice(&self, _device: &Device, _results: &Results) -> Option<String> {
        None
    }

    /// Runs before a device is chosen, so that a workload can refuse what no device could run, or
    /// announce how long it will take.
    fn check(&self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Reads the sources and returns the problems. Each problem is created only when its turn
    /// comes, because there may be millions.
    fn problems<'a>(&'a self, cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>>;

    /// Extra files to publish, which present the measurements in the front end's own format.
    fn reports(&self, _results: &Results) -> Result<BTreeMap<String, Artifact>> {
        Ok(BTreeMap::new())
    }
}

pub struct Problems<'a> {
    pub count: u64,
    pub each: Box<dyn Iterator<Item = Result<Problem<'a>>> + 'a>,
}

/// A kernel's problem.
pub type Problem<'a> = ProblemOf<Box<dyn Variants + 'a>>;

/// One problem size, with the variants that can be tried on it.
pub struct ProblemOf<V> {
    /// The name of the problem's sweep, if the target has several sweeps.
    pub sweep: Option<String>,
    /// Distinguishes the problem from the target's others, and names the folder of its outputs. The
    /// label is empty if the target has only one problem.
    pub label: String,
    pub values: Values,
    pub space: Arc<Space>,
    /// The points of the space that the search tries first.
    pub starts: Vec<u64>,
    /// The number of trials, unless the user gives a budget.
    pub budget: Option<u64>,
    pub variants: V,
}

impl Problem<'_> {
    /// The variant at a point, with every header that its defines lead to.
    pub fn variant(&self, point: u64, headers: &HeaderSearch, files: &Files) -> Result<Variant> {
        self.variants.variant(self.params(point))?.with_headers(headers, files)
    }
}

impl<V> ProblemOf<V> {
    /// A problem that belongs to no named sweep, and gives the search no hints.
    pub fn new(label: String, values: Values, space: Arc<Space>, variants: V) -> Self {
        Self { sweep: None, label, values, space, starts: Vec::new(), budget: None, variants }
    }

    pub fn map<W>(self, wrap: impl FnOnce(V) -> W) -> ProblemOf<W> {
        let Self { sweep, label, values, space, starts, budget, variants } = self;
        ProblemOf { sweep, label, values, space, starts, budget, variants: wrap(variants) }
    }

    /// The parameters' names and values at a point of the space.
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

    /// Evaluates the metrics, such as GFLOP/s, over what was measured of a variant.
    fn metrics(&self, params: &Values, measurements: &Measurements) -> Result<Metrics>;

    /// A sentence about each requirement that these measurements fail. Until `is_complete`, a
    /// requirement on something that has not been measured yet is passed over.
    fn unmet(
        &self,
        _params: &Values,
        _measurements: &Measurements,
        _is_complete: bool,
    ) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The variant's name in messages. It is empty if the problem has no parameters.
    fn name(&self, params: &Values) -> String {
        describe(params)
    }
}

pub struct Variant {
    /// The parameters that the trial records. They differ from the point's values where the front
    /// end has worked out a value that the user left open.
    pub params: Values,
    /// What the variant does, or the reason why it is skipped.
    pub work: Result<Work, String>,
}

impl Variant {
    /// Adds every header that the variant's defines lead to.
    pub fn with_headers(mut self, headers: &HeaderSearch, files: &Files) -> Result<Self> {
        if let Ok(work) = &mut self.work {
            let complete = |program| headers.complete(program, &WithBundled(Some(files)));
            work.programs.iter_mut().try_for_each(complete)?;
        }
        Ok(self)
    }
}

//! What a sweep asks of the thing that it tunes, such as a kernel or a whole program.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, bail};
use graphrun_cache::Digest;
use graphrun_kernels::worker::{Coverage, ProcessorTime, Samples};
use graphrun_kernels::{Device, Fault, Job, Measurements, Program, Timing};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::check::impostors::Weakness;
use super::probe::{Finding, Probe};
use super::problem::{ProblemOf, ProblemsOf};
use crate::input::{Values, describe};
use crate::results::{Metrics, Referee, Trial};

pub type SweptProblem<'a> = ProblemOf<Box<dyn Runner + 'a>>;
pub type SweptProblems<'a> = ProblemsOf<'a, Box<dyn Runner + 'a>>;

/// Builds, times and checks the variants of one problem. A variant is named by its point's values.
///
/// The sweep asks for [`batch`](Self::batch)es until the budget is spent, then for a
/// [`race`](Self::race) of the best variants, and then has the winner [`deliver`](Self::deliver)ed
/// and [`probe`](Self::probe)d. If a finalist fails on the way, its trial is marked, and the finals
/// start again without it.
///
/// An error ends the target, unless it is a variant's own [`fault`](super::fault()), which costs only
/// that variant.
/// The sweep stores no measurement, and asks again in every run, so each answer must come from nodes.
pub trait Runner: Sync {
    /// Prepares a trial of each of these variants, in their order. This is the place to build them
    /// side by side, if their trials must run one at a time.
    fn batch(&self, variants: Vec<Values>) -> Result<Batch<'_>>;

    /// Times these valid variants again, in turns, so that noise affects them all alike. The node's
    /// key must cover the finalists and the `timing`, which may differ from that of the trials.
    /// The target's baselines take part too.
    fn race(&self, finalists: Vec<Values>, timing: &Timing) -> Result<RaceResult>;

    fn has_baselines(&self) -> bool {
        false
    }

    /// Times the [`Delivery::work`] of an earlier run and a valid variant in turns, for as long as
    /// the referee asks. This is no node, since only a new measurement is of use.
    fn duel(&self, _old: Digest, _new: Values, _referee: &mut Referee) -> Result<()> {
        bail!("the winners of this kind of target are not kept")
    }

    /// Measures what is too slow to measure in every trial, such as energy.
    fn measure_finalist(&self, _finalist: Values) -> Result<Measurements> {
        Ok(Measurements::new())
    }

    /// Collects what the winner publishes.
    fn deliver(&self, winner: Values) -> Result<Delivery>;

    /// Offers impostors to each check of a valid variant.
    fn test_checks(&self, variant: Values) -> Result<CheckTests>;

    /// The probes of the audit that apply to a valid variant, the cheapest first.
    fn probes(&self, variant: Values) -> Result<Vec<Probe>>;

    /// Tries a valid variant with a probe, which may be one that was offered for another variant.
    fn probe(&self, variant: Values, probe: &Probe) -> Result<Finding>;

    /// Digests that change when an edit changes the variant's code. Nothing is built for them.
    /// After such an edit, the last winner is timed first.
    fn code(&self, variant: Values) -> Result<Vec<Digest>>;

    /// A digest of the variant's code and of the data that it runs on. A budget in seconds is
    /// spent again when it changes.
    fn work(&self, variant: Values) -> Result<Digest> {
        Ok(Digest::of_value(&self.code(variant)?))
    }

    /// Evaluates the metrics, such as GFLOP/s, over what was measured of a variant.
    fn metrics(&self, _params: &Values, _measurements: &Measurements) -> Result<Metrics> {
        Ok(Metrics::new())
    }

    /// A sentence about each requirement that these measurements fail.
    fn unmet(&self, _params: &Values, _measurements: &Measurements) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The variant's name in messages.
    fn name(&self, params: &Values) -> String {
        describe(params)
    }
}

/// For each check, its weakness if it has one.
pub type CheckTests = Vec<Option<Weakness>>;

pub struct Batch<'a> {
    pub trials: Vec<RunTrial<'a>>,
    /// How many of the trials may run at once.
    pub at_once: usize,
}

/// Fills in a trial. Sampling may stop early if the variant is slow.
///
/// A valid variant must get `trial.samples_ms`, their median as `time_ms` in `measurements`, and
/// `run`. The sweep then derives the trial's status, time, metrics and unmet requirements.
pub type RunTrial<'a> = Box<dyn Fn(&mut SweepTrial, BestMs) -> Result<()> + Send + Sync + 'a>;

/// Tells the time of the best valid variant so far, if time decides.
pub type BestMs<'a> = &'a (dyn Fn() -> Option<f64> + Sync);

/// A trial, with what the sweep needs to know about it beyond its published form.
#[derive(Default)]
pub struct SweepTrial {
    pub point: u64,
    pub trial: Trial,
    /// When the budget's seconds are up. A runner that gives the trial up then says so.
    pub deadline: Option<Instant>,
    pub is_abandoned: bool,
    /// The numbers that the metrics and the objective are computed from. A failed trial has none.
    pub measurements: Measurements,
    /// The digest of the trial's run node, if it got that far. Variants with equal work share one.
    pub run: Option<Digest>,
    /// The stored outputs, where the trial has kept them.
    pub files: Vec<OutputFile>,
    /// A sentence about each output that the variant left partly unwritten.
    pub unwritten: Vec<String>,
    /// The inputs that the variant has written to, which it may if they are not `const`.
    pub overwritten: Vec<String>,
    /// How much the variant wrote of each output that has no check.
    pub unchecked: BTreeMap<String, Coverage>,
    pub processor: Option<ProcessorTime>,
    /// If a program reports its own time, the median time of its runs by the wall clock.
    pub wall_ms: Option<f64>,
    /// The probe by which the audit has set the variant aside, until it knows whether any passes.
    pub limit: Option<(Probe, Fault)>,
}

impl SweepTrial {
    pub fn can_win(&self) -> bool {
        self.trial.time_ms.is_some() && self.trial.unmet.is_empty() && self.limit.is_none()
    }
}

/// An output in the store, which is published if its variant wins.
#[derive(Clone, Serialize, Deserialize)]
pub struct OutputFile {
    /// The name by which checks know the output.
    pub buffer: String,
    /// The path under which it is published.
    pub name: String,
    pub blob: Digest,
}

#[derive(Default)]
pub struct Race {
    /// The samples of each finalist, in their order.
    pub samples: Vec<Samples>,
    /// Whether the device's timer gave impossible times, so that the host's clock was used instead.
    pub timer_is_faulty: bool,
    /// Each finalist's time with a warm cache, if the race had a cold one.
    pub warm_ms: Vec<Option<f64>>,
    pub baselines: IndexMap<String, BaselineSamples>,
}

pub struct BaselineSamples {
    pub times_ms: Vec<f64>,
    pub is_checked: bool,
}

/// The error has the position among the finalists, and the fault, of one that has failed.
pub type RaceResult = Result<Race, (usize, Fault)>;

#[derive(Default)]
pub struct Delivery {
    /// The outputs, unless they are those of the winner's trial.
    pub files: Option<Vec<OutputFile>>,
    pub is_checked: bool,
    /// The names of the outputs that have no check.
    pub unchecked: Vec<String>,
    pub kernel: Option<KernelCode>,
    /// The name under which the winner is kept for a later [duel](Runner::duel).
    pub work: Option<Digest>,
}

/// What an application needs to build and launch a kernel's winner.
pub struct KernelCode {
    pub programs: Vec<Program>,
    /// The buffers and the launches.
    pub job: Job,
    /// For a buffer that swaps have renamed, the argument whose content it starts with.
    pub starts_as: BTreeMap<String, String>,
    pub device: Device,
}

//! What a sweep asks of the thing that it tunes, which is a kernel or a whole program.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::worker::{Coverage, ProcessorTime, Samples};
use graphrun_kernels::{Device, Fault, Measurements, Timing, Zeros};

use crate::input::values::{Values, describe};
use crate::results::{Metrics, Trial};
use crate::targets::kernel::model::{ProblemOf, Work};
use crate::targets::kernel::nodes::record::OutputFile;

pub type SweptProblem<'a> = ProblemOf<Box<dyn Runner + 'a>>;

/// Builds, times and checks the variants of one problem. A variant is named by its point's values.
pub trait Runner: Sync {
    /// Prepares a trial of each of these variants.
    fn batch(&self, variants: Vec<Values>) -> Result<Batch<'_>>;

    /// Times the finalists again, in turns, if there is a `race`.
    fn finals(&self, finalists: Vec<Values>, race: Option<&Timing>) -> Result<Finals>;

    /// Collects what the winner publishes. The inner error is a fault that shows only now.
    fn deliver(&self, winner: Values) -> Result<Result<Delivery, Fault>>;

    /// Digests that change when an edit changes the variant's code.
    fn code(&self, variant: Values) -> Result<Vec<Digest>>;

    /// A digest of the variant's code and of the data that it runs on.
    fn work(&self, variant: Values) -> Result<Digest> {
        Ok(Digest::of_value(&self.code(variant)?))
    }

    fn metrics(&self, params: &Values, measurements: &Measurements) -> Result<Metrics>;

    /// A sentence about each requirement that these measurements fail.
    fn unmet(&self, params: &Values, measurements: &Measurements) -> Result<Vec<String>>;

    /// The variant's name in messages.
    fn name(&self, params: &Values) -> String {
        describe(params)
    }
}

pub struct Batch<'a> {
    pub trials: Vec<RunTrial<'a>>,
    /// How many of the trials may run at once.
    pub at_once: usize,
}

/// Fills in a trial, and returns the variant's fault if it has one. Sampling may stop early if the
/// variant takes longer than the given milliseconds.
pub type RunTrial<'a> =
    Box<dyn Fn(&mut SweepTrial, Option<f64>) -> Result<Option<Fault>> + Send + Sync + 'a>;

/// A trial, with what the sweep needs to know about it beyond its published form.
pub struct SweepTrial {
    pub point: u64,
    pub trial: Trial,
    /// The numbers that the metrics and the objective are computed from. A failed trial has none.
    pub measurements: Measurements,
    /// The digest of the trial's run node, if it got that far. Variants with equal work share one.
    pub run: Option<Digest>,
    /// The stored outputs, where the trial has kept them.
    pub files: Vec<OutputFile>,
    /// A sentence about each output that the variant left partly unwritten.
    pub unwritten: Vec<String>,
    /// How much the variant wrote of each output that has no check.
    pub unchecked: BTreeMap<String, Coverage>,
    /// The outputs whose check an output of zeros would pass too.
    pub weak_checks: Vec<(String, Zeros)>,
    pub processor: Option<ProcessorTime>,
}

#[derive(Default)]
pub struct Finals {
    /// What was measured of each finalist, in their order.
    pub each: Vec<Result<Finalist, Fault>>,
    pub timer_is_faulty: bool,
}

#[derive(Default)]
pub struct Finalist {
    /// The samples from the race, if there was one.
    pub samples: Option<Samples>,
    /// What is measured only of finalists, such as their energy.
    pub measurements: Measurements,
}

#[derive(Default)]
pub struct Delivery {
    /// The outputs, unless they are those of the winner's trial.
    pub files: Option<Vec<OutputFile>>,
    pub is_checked: bool,
    /// The names of the outputs that have no check.
    pub unchecked: Vec<String>,
    /// A kernel's programs and launches, and their device.
    pub kernel: Option<(Work, Device)>,
}

//! What a run produces, and how the store keeps it.

use std::collections::BTreeMap;

use graphrun_cache::Digest;
use graphrun_graph::Outcome;
use graphrun_kernels::worker::{Coverage, Samples};
use graphrun_kernels::{Comparison, Fault, Measurements, Status};
use serde::{Deserialize, Serialize};

/// What a run that did not fail has produced.
#[derive(Default, Serialize, Deserialize)]
pub struct RunOutput {
    pub samples: Samples,
    pub printed: String,
    /// The name of each output that was not written in full, with a sentence that says which
    /// elements are missing.
    pub unwritten: Vec<(String, String)>,
    pub files: Vec<OutputFile>,
    /// The median time and whatever else the back end measured. [`RunOutcome`] stores this map.
    #[serde(skip)]
    pub measurements: Measurements,
    /// [`RunOutcome`] stores this too.
    #[serde(skip)]
    pub inspection: Inspection,
}

#[derive(Serialize, Deserialize)]
pub struct OutputFile {
    pub buffer: String,
    pub name: String,
    pub blob: Digest,
}

/// What a run shows about a variant and its device, besides the times and the answers.
#[derive(Default, Serialize, Deserialize)]
pub struct Inspection {
    /// How much of each output the variant wrote.
    pub coverage: BTreeMap<String, Coverage>,
    /// Whether the device's timer gave impossible times, so that the host's clock was used instead.
    pub timer_is_faulty: bool,
}

/// A run as the store keeps it. Records are positional, so a new form needs a new last variant.
#[derive(Serialize, Deserialize)]
pub(super) enum RunOutcome {
    /// A success in release 0.1.0, which checked neither the constant inputs nor the timer.
    Uninspected(RunOutput),
    /// A failure in release 0.1.0. See [`needs_confirming`].
    Unconfirmed(Fault),
    Measured(RunOutput, Measurements, Inspection),
    Failed(Fault),
}

impl From<Result<RunOutput, Fault>> for RunOutcome {
    fn from(result: Result<RunOutput, Fault>) -> Self {
        result.map_or_else(Self::Failed, |mut ran| {
            let measurements = std::mem::take(&mut ran.measurements);
            let inspection = std::mem::take(&mut ran.inspection);
            Self::Measured(ran, measurements, inspection)
        })
    }
}

impl Outcome for RunOutcome {
    fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::Uninspected(ran) | Self::Measured(ran, ..) => {
                ran.files.iter().map(|file| file.blob).collect()
            }
            Self::Unconfirmed(_) | Self::Failed(_) => Vec::new(),
        }
    }

    fn failed(&self) -> bool {
        matches!(self, Self::Unconfirmed(_) | Self::Failed(_))
    }
}

/// The outcome of inspecting a variant whose run is [`RunOutcome::Uninspected`].
#[derive(Serialize, Deserialize)]
pub(super) struct InspectionOutcome(pub Result<Inspection, Fault>);

impl Outcome for InspectionOutcome {
    fn failed(&self) -> bool {
        self.0.is_err()
    }
}

/// The outcome of checking one output.
#[derive(Serialize, Deserialize)]
pub(super) struct ValidationOutcome(pub Result<Comparison, Fault>);

impl Outcome for ValidationOutcome {
    fn failed(&self) -> bool {
        !self.0.as_ref().is_ok_and(|comparison| comparison.mismatch.is_none())
    }
}

/// Whether a fault that release 0.1.0 stored may not be the variant's. That release blamed the
/// variant for a pause of the process, and for a faulty timer.
pub(super) fn needs_confirming(fault: &Fault) -> bool {
    fault.status == Status::Timeout || fault.log.starts_with("the device's timer reported")
}

//! What timing a job gives.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The name of the measurement that holds the median time, in milliseconds.
pub const TIME_MS: &str = "time_ms";
/// The name of the measurement that holds the bytes of local memory in one work-group.
pub(crate) const LOCAL_BYTES: &str = "local_bytes";

/// What is known about a variant's run, as numbers by name.
pub type Measurements = BTreeMap<String, f64>;

/// A worker's answer for one timed job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timed {
    /// The single times.
    pub samples: Samples,
    /// [`TIME_MS`], and the resources that the back end says the job's kernels use.
    pub measurements: Measurements,
    /// Whether the device's timer gave impossible times, so that the host's clock was used instead.
    pub timer_is_faulty: bool,
}

impl From<Samples> for Timed {
    /// Adds the one measurement that follows from the samples alone: their median.
    fn from(samples: Samples) -> Self {
        let mut sorted = samples.times_ms.clone();
        sorted.sort_by(f64::total_cmp);
        let median = |last: usize| sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        let time = sorted.len().checked_sub(1).map(|last| (TIME_MS.into(), median(last)));
        Self { samples, measurements: time.into_iter().collect(), timer_is_faulty: false }
    }
}

/// The single times of one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Samples {
    /// The times in milliseconds, all positive, in the order in which they were taken.
    pub times_ms: Vec<f64>,
    /// Whether sampling stopped early because the job was clearly slow.
    pub cut_short: bool,
    /// On a CPU device, what the samples cost in processor time.
    pub processor: Option<ProcessorTime>,
}

/// How much processor time the driver's threads got while a job was timed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessorTime {
    /// For each sample, the milliseconds that the threads ran, summed over the threads.
    pub samples_ms: Vec<f64>,
    /// The share of their runnable time that the threads spent waiting for a processor.
    pub waited: f64,
    /// How fast the processor was: a fixed loop runs after each sample, and this is the lower
    /// quartile of its times.
    pub probe_ms: f64,
}

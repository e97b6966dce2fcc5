//! What timing a job gives.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The name of the measurement that holds the median time, in milliseconds.
pub const TIME_MS: &str = "time_ms";
/// The median time of a finalist whose data is in the cache, if the deciding time is without that.
pub const WARM_TIME_MS: &str = "warm_time_ms";
/// The largest absolute error among a variant's checked elements.
pub const WORST_ERROR: &str = "worst_error";
/// The registers of one work-item.
pub(crate) const REGISTERS: &str = "registers";
/// The bytes that one work-item stores because it has too few registers.
pub const SPILL_BYTES: &str = "spill_bytes";
/// The bytes of local memory in one work-group.
pub(crate) const LOCAL_BYTES: &str = "local_bytes";
/// The share of a compute unit's work-items that the kernel can keep resident, from 0 to 1.
pub(crate) const OCCUPANCY: &str = "occupancy";
/// The measurements that are known without a launch.
pub const RESOURCES: [&str; 4] = [REGISTERS, SPILL_BYTES, LOCAL_BYTES, OCCUPANCY];
/// The joules that the card uses for one run of a job.
pub(crate) const ENERGY_J: &str = "energy_j";
/// The card's mean power while it runs a job over and over, in watts.
pub(crate) const POWER_W: &str = "power_w";
/// The card's temperature and clocks at the end of a reading of its energy.
pub(crate) const GAUGES: [&str; 3] = ["temperature_c", "core_mhz", "memory_mhz"];
/// The measurements that need a run of their own, of a second or more.
pub const ENERGY: [&str; 2] = [ENERGY_J, POWER_W];

/// The names of all measurements.
pub const MEASUREMENTS: [&str; 8] =
    [TIME_MS, WORST_ERROR, REGISTERS, SPILL_BYTES, LOCAL_BYTES, OCCUPANCY, ENERGY_J, POWER_W];

/// Whether a name is that of a measurement.
pub fn is_measurement(name: &str) -> bool {
    MEASUREMENTS.contains(&name)
}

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
    /// A sentence about each thing that disturbed the GPU meanwhile.
    pub disturbances: Vec<String>,
}

impl From<Samples> for Timed {
    /// Adds the one measurement that follows from the samples alone: their median.
    fn from(samples: Samples) -> Self {
        let time = samples.median().map(|time_ms| (TIME_MS.into(), time_ms));
        Self { samples, measurements: time.into_iter().collect(), ..Self::default() }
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

impl Samples {
    pub(crate) fn median(&self) -> Option<f64> {
        let mut sorted = self.times_ms.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        Some(sorted[last / 2].midpoint(sorted[last.div_ceil(2)]))
    }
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

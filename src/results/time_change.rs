//! How much a winner's time has changed between two runs, and how much of that may be noise.
//!
//! Samples show only the noise within a run. The allowances here cover what changes between runs.

use graphrun_kernels::worker::ProcessorTime;
use serde::Serialize;

use super::statistics;
use super::trials::{Best, DeviceInfo};

/// How much a time may differ between two runs of the same kernel, because the buffers lie
/// elsewhere and the clock speed varies.
const DRIFT: f64 = 0.03;
/// The drift on a CPU, whose caches and memory other programs use too.
const CPU_DRIFT: f64 = 0.08;
/// The drift of the processor time on a CPU that other programs are using.
const BUSY_CPU_DRIFT: f64 = 0.12;
/// The drift on a CPU whose load was not recorded.
const UNKNOWN_CPU_DRIFT: f64 = 0.25;
/// A run with fewer samples says little about its own noise.
const ENOUGH_SAMPLES: usize = 5;
/// The further allowance for a run that has too few samples.
const FEW_SAMPLES_DRIFT: f64 = 0.25;
/// How long a CPU driver may take to wake one of its threads, which only some launches have to do.
const WAKE_MS: f64 = 0.005;
/// When the CPU's speed changes, a kernel's time changes like the probe's time raised to a power
/// between these two. The probe is a fixed computation that is timed beside the kernel. A kernel
/// that waits for memory has the lower power.
const PROBE_POWERS: [f64; 2] = [0.5, 1.5];
/// If the driver's threads waited for a core for more than this share of their time, the elapsed
/// time includes other programs' work.
pub(super) const DISTURBED: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeBasis {
    /// The change is in the elapsed time.
    Elapsed,
    /// The change is in the processor time, since other programs have competed for the CPU.
    Processor,
}

#[derive(Clone, Debug, Serialize)]
pub struct TimeChange {
    /// The change in time, which is positive if the new run is slower.
    pub percent: f64,
    pub interval_percent: [f64; 2],
    pub basis: TimeBasis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Slower,
    Faster,
    Unchanged,
    Unsure,
}

/// A figure with the ends of its 95% confidence interval.
#[derive(Clone, Copy)]
struct Estimate(f64, [f64; 2]);

/// What one run knows of a winner's time.
#[derive(Clone, Copy)]
pub struct WinnerTime<'a> {
    elapsed: Estimate,
    samples: usize,
    processor: Option<&'a ProcessorTime>,
}

impl<'a> From<&'a Best> for WinnerTime<'a> {
    fn from(Best { winner, processor, .. }: &'a Best) -> Self {
        Self {
            elapsed: Estimate(winner.time_ms, winner.interval_ms),
            samples: winner.samples_ms.len(),
            processor: processor.as_ref(),
        }
    }
}

impl TimeChange {
    pub const NONE: Self =
        Self { percent: 0.0, interval_percent: [0.0; 2], basis: TimeBasis::Elapsed };

    /// Compares two stored times, or returns `None` if one is not positive. `alike` says whether the old
    /// run's device was the same model as `device`.
    pub fn between(
        old: WinnerTime,
        new: WinnerTime,
        device: &DeviceInfo,
        alike: bool,
    ) -> Option<Self> {
        let processor_times = old.processor.zip(new.processor).filter(|_| alike);
        let probe_ratio = processor_times.map_or(1.0, |(old, new)| new.probe_ms / old.probe_ms);
        let disturbed = |(old, new): &(&ProcessorTime, &ProcessorTime)| {
            old.waited.max(new.waited) > DISTURBED
                || probe_ratio.max(probe_ratio.recip()) > 1.0 + CPU_DRIFT
        };
        let (basis, [ratio, low, high]) = match processor_times.filter(disturbed) {
            Some((old, new)) => {
                let wake_ms = WAKE_MS * f64::from(device.compute_units);
                let [ratio, low, high] =
                    ratio(quartile(old)?, quartile(new)?, wake_ms, BUSY_CPU_DRIFT);
                let [one, other] = PROBE_POWERS.map(|power| probe_ratio.powf(power));
                (
                    TimeBasis::Processor,
                    [ratio / probe_ratio, low / one.max(other), high / one.min(other)],
                )
            }
            None => {
                let (slack_ms, drift) = match (processor_times, device.kind == "cpu") {
                    (Some(_), _) => (WAKE_MS, CPU_DRIFT),
                    (None, true) => (WAKE_MS, UNKNOWN_CPU_DRIFT),
                    (None, false) => (0.0, DRIFT),
                };
                (TimeBasis::Elapsed, ratio(old.elapsed, new.elapsed, slack_ms, drift))
            }
        };
        let allowance = if old.samples.min(new.samples) < ENOUGH_SAMPLES {
            1.0 + FEW_SAMPLES_DRIFT
        } else {
            1.0
        };
        let ratios = [ratio, low / allowance, high * allowance];
        let [percent, low, high] = ratios.map(|ratio| 100.0 * (ratio - 1.0));
        let sound = ratios.iter().all(|ratio| ratio.is_finite() && *ratio > 0.0);
        sound.then_some(Self { percent, interval_percent: [low, high], basis })
    }

    /// The verdict on a change between stored times.
    pub fn pace(&self, threshold: f64) -> Pace {
        match self.interval_percent {
            [low, _] if self.percent > threshold && low > 0.0 => Pace::Slower,
            [_, high] if self.percent < -threshold && high < 0.0 => Pace::Faster,
            _ => Pace::Unchanged,
        }
    }
}

fn quartile(processor: &ProcessorTime) -> Option<Estimate> {
    statistics::quantile(&processor.samples_ms, 0.25)
        .map(|(quartile, ends)| Estimate(quartile, ends))
}

/// Returns the new time divided by the old, followed by the lowest and highest that this ratio
/// could be.
fn ratio(
    Estimate(old, old_ends): Estimate,
    Estimate(new, ends): Estimate,
    slack_ms: f64,
    drift: f64,
) -> [f64; 3] {
    let low = ends[0] / (old_ends[1] + slack_ms) / (1.0 + drift);
    [new / old, low, (ends[1] + slack_ms) / old_ends[0] * (1.0 + drift)]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run is given as its elapsed time, its processor time, the share of time spent waiting,
    /// and the probe's time.
    fn is_slower(kind: &str, runs: [[f64; 4]; 2]) -> bool {
        let device = DeviceInfo {
            name: "a device".into(),
            kind: kind.into(),
            vendor: String::new(),
            platform: String::new(),
            driver: String::new(),
            compute_units: 2,
        };
        let processor_times = runs.map(|[_, used, waited, probe_ms]| ProcessorTime {
            samples_ms: vec![used; 9],
            waited,
            probe_ms,
        });
        let [old, new] = [0, 1].map(|run| WinnerTime {
            elapsed: Estimate(runs[run][0], [0.99 * runs[run][0], 1.01 * runs[run][0]]),
            samples: 9,
            processor: (kind == "cpu").then_some(&processor_times[run]),
        });
        TimeChange::between(old, new, &device, true).unwrap().pace(5.0) == Pace::Slower
    }

    #[test]
    fn a_busy_or_slow_processor_is_no_regression_and_hides_none() {
        let idle = [10.0, 20.0, 0.0, 1.0];
        assert!(!is_slower("cpu", [idle, [50.0, 20.5, 0.8, 1.0]]));
        assert!(!is_slower("cpu", [idle, [15.0, 30.0, 0.0, 1.5]]));
        assert!(is_slower("cpu", [[75.0, 30.0, 0.8, 1.5], [20.0, 40.0, 0.0, 1.0]]));
    }

    #[test]
    fn lost_parallelism_shows_on_an_idle_processor() {
        assert!(is_slower("cpu", [[10.0, 20.0, 0.0, 1.0], [20.0, 20.0, 0.0, 1.0]]));
    }

    #[test]
    fn a_steady_device_shows_a_small_slowdown() {
        assert!(is_slower("gpu", [[10.0; 4], [10.7; 4]]));
        assert!(!is_slower("gpu", [[10.0; 4], [10.4; 4]]));
    }
}

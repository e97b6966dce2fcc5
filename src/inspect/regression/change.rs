//! How much a winner's time has changed between two runs, and how much of that may be noise.
//!
//! Samples show only the noise within a run. The allowances here cover what changes between runs.

use graphrun_kernels::worker::ProcessorTime;
use serde::Serialize;

use crate::results::{Best, DeviceInfo, statistics};

/// What a new process alone changes, through the placing of buffers and the clock.
const DRIFT: f64 = 0.03;
/// The same on a CPU, whose caches and memory other programs use too.
const CPU_DRIFT: f64 = 0.08;
const BUSY_CPU_DRIFT: f64 = 0.12;
/// The same where nothing is known of the CPU's load.
const BLIND_CPU_DRIFT: f64 = 0.25;
/// Fewer samples than this say little of their own noise, and get a further allowance.
const ENOUGH_SAMPLES: usize = 5;
const UNSAMPLED: f64 = 0.25;
/// What it may cost a CPU driver to wake one of its threads, or not to.
const WAKE_MS: f64 = 0.005;
/// A kernel's time follows the probe's to a power between these: less if it waits for memory.
const PACE_POWERS: [f64; 2] = [0.5, 1.5];
/// If the driver's threads waited for more than this share of their time, the clock timed others too.
const DISTURBED: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeBasis {
    /// The medians of the elapsed times.
    Elapsed,
    /// The lower quartiles of the processor times, over the change in the processor's pace.
    Processor,
}

#[derive(Debug, Serialize)]
pub struct TimeChange {
    /// Positive for a longer time.
    pub percent: f64,
    pub interval_percent: [f64; 2],
    pub basis: TimeBasis,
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
    /// `None` if a time is not positive. `alike` says whether the old device was like `device`.
    pub fn between(
        old: WinnerTime,
        new: WinnerTime,
        device: &DeviceInfo,
        alike: bool,
    ) -> Option<Self> {
        let accounts = old.processor.zip(new.processor).filter(|_| alike);
        let pace = accounts.map_or(1.0, |(old, new)| new.probe_ms / old.probe_ms);
        let disturbed = |(old, new): &(&ProcessorTime, &ProcessorTime)| {
            old.waited.max(new.waited) > DISTURBED || pace.max(pace.recip()) > 1.0 + CPU_DRIFT
        };
        let (basis, [ratio, low, high]) = match accounts.filter(disturbed) {
            Some((old, new)) => {
                let wake_ms = WAKE_MS * f64::from(device.compute_units);
                let [ratio, low, high] =
                    ratio(quartile(old)?, quartile(new)?, wake_ms, BUSY_CPU_DRIFT);
                let [one, other] = PACE_POWERS.map(|power| pace.powf(power));
                (TimeBasis::Processor, [ratio / pace, low / one.max(other), high / one.min(other)])
            }
            None => {
                let (slack_ms, drift) = match (accounts, device.kind == "cpu") {
                    (Some(_), _) => (WAKE_MS, CPU_DRIFT),
                    (None, true) => (WAKE_MS, BLIND_CPU_DRIFT),
                    (None, false) => (0.0, DRIFT),
                };
                (TimeBasis::Elapsed, ratio(old.elapsed, new.elapsed, slack_ms, drift))
            }
        };
        let doubt =
            if old.samples.min(new.samples) < ENOUGH_SAMPLES { 1.0 + UNSAMPLED } else { 1.0 };
        let ratios = [ratio, low / doubt, high * doubt];
        let [percent, low, high] = ratios.map(|ratio| 100.0 * (ratio - 1.0));
        let sound = ratios.iter().all(|ratio| ratio.is_finite() && *ratio > 0.0);
        sound.then_some(Self { percent, interval_percent: [low, high], basis })
    }

    pub fn is_slowdown(&self, threshold: f64) -> bool {
        self.percent > threshold && self.interval_percent[0] > 0.0
    }

    pub fn is_speedup(&self, threshold: f64) -> bool {
        self.percent < -threshold && self.interval_percent[1] < 0.0
    }
}

fn quartile(account: &ProcessorTime) -> Option<Estimate> {
    statistics::quantile(&account.samples_ms, 0.25).map(|(quartile, ends)| Estimate(quartile, ends))
}

/// The new time over the old, and the least and the most that this could be.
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

    /// Each run is its elapsed time, its processor time, the share waited and the probe's time.
    fn is_slower(kind: &str, runs: [[f64; 4]; 2]) -> bool {
        let device = DeviceInfo {
            name: "a device".into(),
            kind: kind.into(),
            vendor: String::new(),
            platform: String::new(),
            driver: String::new(),
            compute_units: 2,
        };
        let accounts = runs.map(|[_, used, waited, probe_ms]| ProcessorTime {
            samples_ms: vec![used; 9],
            waited,
            probe_ms,
        });
        let [old, new] = [0, 1].map(|run| WinnerTime {
            elapsed: Estimate(runs[run][0], [0.99 * runs[run][0], 1.01 * runs[run][0]]),
            samples: 9,
            processor: (kind == "cpu").then_some(&accounts[run]),
        });
        TimeChange::between(old, new, &device, true).unwrap().is_slowdown(5.0)
    }

    #[test]
    fn a_busy_or_slow_processor_is_no_regression_and_hides_none() {
        let quiet = [10.0, 20.0, 0.0, 1.0];
        assert!(!is_slower("cpu", [quiet, [50.0, 20.5, 0.8, 1.0]]));
        assert!(!is_slower("cpu", [quiet, [15.0, 30.0, 0.0, 1.5]]));
        assert!(is_slower("cpu", [[75.0, 30.0, 0.8, 1.5], [20.0, 40.0, 0.0, 1.0]]));
    }

    #[test]
    fn lost_parallelism_shows_on_a_quiet_processor() {
        assert!(is_slower("cpu", [[10.0, 20.0, 0.0, 1.0], [20.0, 20.0, 0.0, 1.0]]));
    }

    #[test]
    fn a_steady_device_shows_a_small_slowdown() {
        assert!(is_slower("gpu", [[10.0; 4], [10.7; 4]]));
        assert!(!is_slower("gpu", [[10.0; 4], [10.4; 4]]));
    }
}

//! Takes samples of prepared jobs, and checks the device's timer against the host's clock.

use std::time::Instant;

use super::open_device::OpenDevice;
use super::prepared::PreparedJobs;
use super::processor::{ProcessorMeter, process_time};
use crate::backend::traits::Session;
use crate::model::fault::DeviceError;
use crate::model::job::Timing;
use crate::model::measurement::{Samples, Timed};
use crate::model::sampling;

/// How often a sample is tried before the device's timer counts as faulty.
const ATTEMPTS: usize = 5;
/// No device runs a kernel in less time than this.
const SHORTEST_MS: f64 = 1e-4;
/// What one launch may cost besides its kernel: processor time on a CPU, and waiting on a GPU,
/// which may have other programs' work to do first.
const CPU_OVERHEAD_MS: f64 = 0.2;
const GPU_OVERHEAD_MS: f64 = 10.0;

/// Times the only job of a trial. `first_ms` is how long its checked launch took.
pub(super) fn time_trial<S: Session>(
    device: &OpenDevice<S>,
    prepared: &mut PreparedJobs<S>,
    timing: &Timing,
    first_ms: f64,
    slow_ms: Option<f64>,
) -> Result<Timed, DeviceError> {
    let mut timed = on_one_clock(device, prepared, 1, timing, |watch| {
        Ok(vec![sampling::trial(timing, first_ms, slow_ms, &mut |job| watch.sample(job))?])
    })?;
    Ok(timed.remove(0))
}

/// Times this many jobs in turn.
pub(super) fn time_race<S: Session>(
    device: &OpenDevice<S>,
    prepared: &mut PreparedJobs<S>,
    jobs: usize,
    timing: &Timing,
) -> Result<Vec<Timed>, DeviceError> {
    let timed = on_one_clock(device, prepared, jobs, timing, |watch| {
        let mut all = sampling::race(jobs, timing, &mut |job| watch.sample(job))?;
        if timing.repeats.is_none() && watch.meter.is_busy() {
            sampling::prolong(&mut all, &mut |job| watch.sample(job))?;
        }
        Ok(all)
    })?;
    // A kernel that damages memory only now and then has had many chances to do so.
    prepared.check_memory(device)?;
    Ok(timed)
}

/// Takes samples with `measure`. If the device's timer proves faulty, starts again with the host's
/// clock, since times from two clocks cannot be compared.
fn on_one_clock<S: Session>(
    device: &OpenDevice<S>,
    prepared: &mut PreparedJobs<S>,
    jobs: usize,
    timing: &Timing,
    measure: impl Fn(&mut Stopwatch<S>) -> Result<Vec<Samples>, Interruption>,
) -> Result<Vec<Timed>, DeviceError> {
    let mut timer_is_faulty = false;
    loop {
        let meter = ProcessorMeter::new(jobs, device.is_host());
        let host_clock = timing.host_clock || timer_is_faulty;
        let mut watch = Stopwatch { device, prepared, timing, host_clock, meter };
        match measure(&mut watch) {
            Err(Interruption::Failed(error)) => return Err(error),
            Err(Interruption::FaultyTimer) => timer_is_faulty = true,
            Ok(mut all) => {
                watch.meter.annotate(&mut all);
                let timed = |(job, samples)| {
                    let mut timed = Timed { timer_is_faulty, ..Timed::from(samples) };
                    timed.measurements.extend(prepared.resources(job));
                    timed
                };
                return Ok(all.into_iter().enumerate().map(timed).collect());
            }
        }
    }
}

/// Why sampling stopped before it was done.
enum Interruption {
    Failed(DeviceError),
    FaultyTimer,
}

impl From<DeviceError> for Interruption {
    fn from(error: DeviceError) -> Self {
        Self::Failed(error)
    }
}

struct Stopwatch<'a, S: Session> {
    device: &'a OpenDevice<S>,
    prepared: &'a mut PreparedJobs<S>,
    timing: &'a Timing,
    host_clock: bool,
    meter: ProcessorMeter,
}

impl<S: Session> Stopwatch<'_, S> {
    /// Takes one sample of a job's time, in milliseconds. The sample is taken again if its time is
    /// impossible, or if the process was paused during it.
    fn sample(&mut self, job: usize) -> Result<f64, Interruption> {
        let (device, times) = (self.device, self.timing.enqueues.max(1));
        for attempt in 1..=ATTEMPTS {
            self.prepared.reset(device, job, self.timing)?;
            if !self.host_clock {
                device.session.pause()?;
            }
            let (start, used_before) = (Instant::now(), process_time());
            let (device_ms, host_ms, used) = self.meter.measure(job, times, || {
                let device_ms = self.prepared.run(device, job, times);
                (device_ms, start.elapsed().as_secs_f64() * 1e3, process_time() - used_before)
            });
            let device_ms = device_ms?.filter(|_| !self.host_clock);
            let was_paused = device.watchdog.was_paused_since(start);
            self.prepared.note_overwritten(device, job)?;

            // On a CPU, the processor time shows how long the kernels ran at least, however busy
            // the machine is.
            let units = f64::from(device.session.device().compute_units.max(1));
            let (busy_ms, overhead_ms) = match device.is_host() {
                true => (host_ms.min(used.as_secs_f64() * 1e3 / units), CPU_OVERHEAD_MS),
                false => (host_ms, GPU_OVERHEAD_MS),
            };
            let launches = self.prepared.launches(job) as f64 * f64::from(times);
            let least_ms = busy_ms - launches * overhead_ms;
            if device_ms.is_none_or(|device_ms| is_possible(device_ms, least_ms, host_ms))
                && (!was_paused || attempt == ATTEMPTS)
            {
                return Ok(device_ms.unwrap_or(host_ms) / f64::from(times));
            }
            self.meter.discard_last(job);
        }
        Err(Interruption::FaultyTimer)
    }
}

/// Whether the device's timer can be right about kernels that, by the host's clocks, took from
/// `least_ms` to `most_ms`. The limits are generous, since only a timer that is far off matters.
fn is_possible(device_ms: f64, least_ms: f64, most_ms: f64) -> bool {
    ((least_ms / 4.0).max(SHORTEST_MS)..=1.25 * most_ms + 0.1).contains(&device_ms)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_time_that_the_host_rules_out_is_impossible() {
        for device_ms in [0.0, -1.0, 1e-6, f64::NAN, f64::INFINITY, 1.0] {
            assert!(!is_possible(device_ms, -0.2, 0.05), "{device_ms}");
        }
        assert!(is_possible(0.0004, -0.2, 0.05) && is_possible(30.0, 90.0, 100.0));
        assert!(!is_possible(0.1, 90.0, 100.0));
    }
}

//! Takes samples of prepared jobs, and checks the device's timer against the host's clock.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::batch::{Elapsed, Stretch, run_kernels};
use super::folder::live_workers;
use super::open_device::OpenDevice;
use super::prepared::{Batch, PreparedJobs};
use super::processor::{ProcessorMeter, process_time};
use crate::backend::traits::Session;
use crate::model::fault::DeviceError;
use crate::model::job::Timing;
use crate::model::measurement::{Samples, TIME_MS, Timed, WARM_TIME_MS};
use crate::model::sampling;

/// How often a sample is tried before the device's timer counts as faulty.
const ATTEMPTS: usize = 5;
/// No device runs a kernel in less time than this.
const SHORTEST_MS: f64 = 1e-4;
/// What one launch may cost besides its kernel: processor time on a CPU, and waiting on a GPU,
/// which may have other programs' work to do first.
const CPU_OVERHEAD_MS: f64 = 0.2;
const GPU_OVERHEAD_MS: f64 = 10.0;
/// What its events may add to the time of each launch outside a batch.
const EVENTS_MS: f64 = 0.005;
/// A throttled card rests this long before its sample is taken again, and at most so often in a
/// trial and in a race. A job that is throttled even then cannot run faster anywhere.
const REST: Duration = Duration::from_millis(20);
const TRIAL_RESTS: u32 = 2;
const RACE_RESTS: u32 = 10;
/// The rounds for the finalists' warm times, and the milliseconds after which one round is enough.
const WARM_ROUNDS: u32 = 5;
const LONG_ROUND_MS: f64 = 20.0;

/// Times the only job of a trial. `first_ms` is how long its checked launch took.
pub(super) fn time_trial<S: Session>(
    device: &OpenDevice<S>,
    prepared: &mut PreparedJobs<S>,
    timing: &Timing,
    first_ms: f64,
    best_ms: Option<f64>,
) -> Result<Timed, DeviceError> {
    let mut timed = on_one_clock(device, prepared, 1, timing, |watch| {
        (watch.best_ms, watch.rests_left) = (best_ms, TRIAL_RESTS);
        Ok(vec![sampling::trial(timing, first_ms, best_ms, &mut |job| watch.sample(job))?])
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
    let mut race = |timing: &Timing| {
        on_one_clock(device, prepared, jobs, timing, |watch| {
            watch.rests_left = RACE_RESTS;
            let mut all = sampling::race(jobs, timing, &mut |job| watch.sample(job))?;
            if timing.repeats.is_none() && watch.meter.is_busy() {
                sampling::prolong(&mut all, &mut |job| watch.sample(job))?;
            }
            Ok(all)
        })
    };
    let mut timed = race(timing)?;
    if timing.is_final && timing.is_cold(device.session.device()) {
        let round_ms: f64 = timed.iter().flat_map(|timed| timed.measurements.get(TIME_MS)).sum();
        let repeats = Some(if round_ms > LONG_ROUND_MS { 1 } else { WARM_ROUNDS });
        let warm = race(&Timing {
            flush_cache: Some(false),
            drops_beaten: false,
            warmup: None,
            repeats,
            ..timing.clone()
        })?;
        for (timed, warm) in timed.iter_mut().zip(warm) {
            timed
                .measurements
                .extend(warm.measurements.get(TIME_MS).map(|ms| (WARM_TIME_MS.into(), *ms)));
        }
    }
    // A container hides the numbers of processes, so graphrun's own are told apart by counting.
    if device.sensors().is_some_and(|sensors| sensors.processes() > live_workers()) {
        timed
            .iter_mut()
            .for_each(|timed| timed.disturbances.push("another program had the GPU open".into()));
    }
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
        prepared.end_batches();
        let meter = ProcessorMeter::new(jobs, device.is_host());
        let host_clock = timing.host_clock || timer_is_faulty;
        let (batches, best_ms, rests_left, throttled_by) = Default::default();
        let mut watch = Stopwatch {
            device,
            prepared,
            timing,
            host_clock,
            meter,
            batches,
            best_ms,
            rests_left,
            throttled_by,
        };
        let measured = measure(&mut watch);
        device.end_flushing();
        match measured {
            Err(Interruption::Failed(error)) => return Err(error),
            Err(Interruption::FaultyTimer) => timer_is_faulty = true,
            Ok(mut all) => {
                watch.meter.annotate(&mut all);
                let throttled =
                    watch.throttled_by.map(|reason| format!("{reason} lowered the GPU's clocks"));
                let timed = |(job, samples)| {
                    let disturbances = Vec::from_iter(throttled.clone());
                    let mut timed = Timed { timer_is_faulty, disturbances, ..Timed::from(samples) };
                    timed.measurements.extend(watch.prepared.resources(job));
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
    /// The batch of each job that has had its first sample, if it needs one.
    batches: HashMap<usize, Option<Batch<S>>>,
    /// The time of the best trial so far.
    best_ms: Option<f64>,
    rests_left: u32,
    /// What has throttled the card during a sample that was kept.
    throttled_by: Option<&'static str>,
}

impl<S: Session> Stopwatch<'_, S> {
    /// Takes one sample of a job's time, in milliseconds. The first launch shows whether the job needs a batch.
    fn sample(&mut self, job: usize) -> Result<f64, Interruption> {
        let time_ms = self.undisturbed_sample(job)?;
        let events_ms = EVENTS_MS * self.prepared.launches(job) as f64;
        let is_hopeless = sampling::is_hopeless(time_ms - events_ms, self.best_ms);
        if self.batches.contains_key(&job)
            || is_hopeless
            || self.host_clock
            || self.timing.enqueues > 1
        {
            return Ok(time_ms);
        }
        let is_cold = self.timing.is_cold(self.device.session.device());
        let batch = self.prepared.batch(self.device, job, time_ms, is_cold)?;
        match self.batches.entry(job).or_insert(batch) {
            Some(_) => self.undisturbed_sample(job),
            None => Ok(time_ms),
        }
    }

    fn undisturbed_sample(&mut self, job: usize) -> Result<f64, Interruption> {
        loop {
            let time_ms = self.possible_sample(job)?;
            let throttled_by = self.device.sensors().and_then(|sensors| sensors.throttled_by());
            let is_hopeless = sampling::is_hopeless(time_ms / 2.0, self.best_ms);
            if throttled_by.is_none() || is_hopeless || self.rests_left == 0 {
                self.throttled_by = self.throttled_by.or(throttled_by.filter(|_| !is_hopeless));
                return Ok(time_ms);
            }
            self.rests_left -= 1;
            std::thread::sleep(REST);
        }
    }

    /// The sample is taken again if its time is impossible, or if the process was paused during it.
    fn possible_sample(&mut self, job: usize) -> Result<f64, Interruption> {
        let (device, times) = (self.device, self.timing.enqueues.max(1));
        let batch = self.batches.get(&job).and_then(Option::as_ref);
        let runs = f64::from(times) * batch.map_or(1, |batch| batch.runs) as f64;
        for attempt in 1..=ATTEMPTS {
            self.prepared.reset(device, job)?;
            let (start, mut elapsed, mut used) =
                (Instant::now(), Elapsed::default(), Duration::ZERO);
            let (stretches, timeout) = self.prepared.stretches(job, batch);
            for Stretch { is_timed, kernels } in stretches {
                if !is_timed {
                    run_kernels(device, kernels, timeout)?;
                    continue;
                }
                self.timing
                    .is_cold(device.session.device())
                    .then(|| device.flush_cache())
                    .transpose()?;
                (!self.host_clock).then(|| device.session.pause()).transpose()?;
                elapsed += self.meter.measure(times, || {
                    let before = process_time();
                    let ran = run_kernels(device, (0..times).flat_map(|_| kernels), timeout);
                    used += process_time() - before;
                    ran
                })?;
            }
            let was_paused = device.watchdog.was_paused_since(start);
            self.prepared.note_overwritten(device, job)?;

            // On a CPU, the processor time shows how long the kernels ran at least, however busy
            // the machine is.
            let (device_ms, host_ms) =
                (elapsed.device_ms.filter(|_| !self.host_clock), elapsed.host_ms);
            let units = f64::from(device.session.device().compute_units.max(1));
            let (busy_ms, overhead_ms) = match device.is_host() {
                true => (host_ms.min(used.as_secs_f64() * 1e3 / units), CPU_OVERHEAD_MS),
                false => (host_ms, GPU_OVERHEAD_MS),
            };
            let least_ms = busy_ms - self.prepared.launches(job) as f64 * runs * overhead_ms;
            let is_kept = device_ms
                .is_none_or(|device_ms| is_possible(device_ms, least_ms, host_ms))
                && (!was_paused || attempt == ATTEMPTS);
            self.meter.end_sample(job, is_kept);
            if is_kept {
                return Ok(device_ms.unwrap_or(host_ms).max(SHORTEST_MS) / runs);
            }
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

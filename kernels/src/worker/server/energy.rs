//! Measures the energy of a job, and notices what else affects a GPU while it is timed.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::folder::live_workers;
use super::open_device::OpenDevice;
use super::prepared::PreparedJobs;
use crate::backend::nvidia::nvml::Sensors;
use crate::backend::traits::Session;
use crate::model::device::Device;
use crate::model::fault::DeviceError;
use crate::model::job::Timing;
use crate::model::measurement::{ENERGY_J, Measurements, POWER_W};

/// The card's power needs this long to settle under a new load.
const SETTLING: Duration = Duration::from_millis(400);
/// The counter moves about ten times a second, so a reading needs this long.
const READING: Duration = Duration::from_secs(1);
const LEAST_RUNS: u64 = 10;
/// About how long the runs take that are enqueued together.
const BATCH_MS: f64 = 5.0;

/// Runs the only job over and over, and returns the energy of one run and the mean power.
pub(super) fn measure<S: Session>(
    device: &OpenDevice<S>,
    prepared: &mut PreparedJobs<S>,
) -> Result<Measurements, DeviceError> {
    let sensors = Sensors::open(device.session.device()).context("cannot measure energy")?;
    let time_ms = prepared.run_checked(device)?;
    // A job that changes its inputs needs them restored before every run.
    let batch =
        if prepared.changes_inputs() { 1.0 } else { (BATCH_MS / time_ms).clamp(1.0, 500.0) };
    let (runs, has_failed) = (AtomicU64::new(0), AtomicBool::new(false));
    let unpoisoned = Timing { poison: false, ..Timing::default() };
    std::thread::scope(|scope| {
        // Reading the counter takes milliseconds, for which the device must not stand idle.
        let meter = scope.spawn(|| read(&sensors, &runs, &has_failed));
        while !meter.is_finished() {
            let ran = prepared.reset(device, 0, &unpoisoned);
            let ran = ran.and_then(|()| prepared.run(device, 0, batch as u32));
            ran.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?;
            runs.fetch_add(batch as u64, Ordering::Relaxed);
        }
        Ok(meter.join().map_err(|_| anyhow!("the energy meter has failed"))??)
    })
}

fn read(sensors: &Sensors, runs: &AtomicU64, has_failed: &AtomicBool) -> Result<Measurements> {
    // Both ends of the reading lie just after the counter has moved.
    let next_step = || {
        let (before, since) = (sensors.energy_mj()?, Instant::now());
        loop {
            let energy = sensors.energy_mj()?;
            if energy != before {
                return Ok((energy, Instant::now(), runs.load(Ordering::Relaxed)));
            }
            ensure!(since.elapsed() < 2 * READING, "the card's energy counter does not move");
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    std::thread::sleep(SETTLING);
    let (first, start, runs_before) = next_step()?;
    loop {
        let (last, end, runs) = next_step()?;
        if (end - start >= READING && runs - runs_before >= LEAST_RUNS)
            || has_failed.load(Ordering::Relaxed)
        {
            let joules = last.saturating_sub(first) as f64 / 1e3;
            let (energy, power) =
                (joules / (runs - runs_before) as f64, joules / (end - start).as_secs_f64());
            return Ok([(ENERGY_J.into(), energy), (POWER_W.into(), power)].into());
        }
    }
}

/// Does `work`, and returns a sentence about each thing that has disturbed the GPU meanwhile.
pub(super) fn watching<T>(device: &Device, work: impl FnOnce() -> T) -> (T, Vec<String>) {
    let Ok(sensors) = Sensors::open(device) else { return (work(), Vec::new()) };
    let (done, is_done) = std::sync::mpsc::channel::<()>();
    let (result, throttled) = std::thread::scope(|scope| {
        let sensors = &sensors;
        let watcher = scope.spawn(move || {
            let is_busy = |_: &()| {
                is_done.recv_timeout(Duration::from_millis(50))
                    == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
            };
            std::iter::repeat(()).take_while(is_busy).find_map(|()| sensors.throttled_by())
        });
        let result = work();
        drop(done);
        (result, watcher.join().ok().flatten())
    });
    let throttled = throttled.map(|reason| format!("{reason} lowered the GPU's clocks"));
    // A container hides the numbers of processes, so graphrun's own are told apart by counting.
    let shared =
        (sensors.processes() > live_workers()).then(|| "another program had the GPU open".into());
    (result, throttled.into_iter().chain(shared).collect())
}

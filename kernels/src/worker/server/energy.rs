//! Measures the energy of a job.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::open_device::OpenDevice;
use super::prepared::PreparedJobs;
use crate::backend::nvidia::nvml::Sensors;
use crate::backend::traits::Session;
use crate::model::fault::DeviceError;
use crate::model::measurement::{ENERGY_J, GAUGES, Measurements, POWER_W};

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
    std::thread::scope(|scope| {
        // Reading the counter takes milliseconds, for which the device must not stand idle.
        let meter = scope.spawn(|| read(&sensors, &runs, &has_failed));
        while !meter.is_finished() {
            let ran = prepared.restore_inputs(device, 0);
            let ran = ran.and_then(|()| prepared.run(device, batch as u32));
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
            let gauges = GAUGES.into_iter().zip(sensors.gauges());
            let gauges = gauges.filter_map(|(name, value)| Some((name, f64::from(value?))));
            let all = gauges.chain([(ENERGY_J, energy), (POWER_W, power)]);
            return Ok(all.map(|(name, value)| (name.into(), value)).collect());
        }
    }
}

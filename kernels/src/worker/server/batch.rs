//! What one sample launches. The two events around a launch add about 2 µs to it, so a short job is
//! run many times in a row, each time in other copies of its buffers, and they share that cost.

use std::time::Instant;

use super::open_device::OpenDevice;
use crate::backend::traits::Session;
use crate::model::device::Device;
use crate::model::fault::DeviceError;

/// A batch should take this long, which makes the events, and what the flush leaves to be written
/// back, a small part of it.
const BATCH_MS: f64 = 0.4;
const MOST_RUNS: usize = 64;
/// The most launches that are joined into one.
pub(super) const MOST_JOINED: usize = 4096;
/// The copies of the buffers may take this part of the device's memory.
const MEMORY_SHARE: u64 = 48;

/// How many runs of a job make a batch, if one takes this long and needs this many bytes of its own.
pub(super) fn runs_in_batch(time_ms: f64, bytes: usize, is_cold: bool, device: &Device) -> usize {
    // The copies of a warm batch must stay in the cache.
    let memory = if is_cold { device.global_memory / MEMORY_SHARE } else { device.cache_size / 4 };
    let room = memory / bytes.max(1) as u64;
    ((BATCH_MS / time_ms).ceil() as usize).min(1 + room as usize).clamp(1, MOST_RUNS)
}

/// Launches that follow each other, and are all timed or all untimed.
pub(super) struct Stretch<K> {
    pub is_timed: bool,
    pub kernels: Vec<K>,
}

impl<K> Stretch<K> {
    /// Splits kernels, each with whether it is timed, into stretches.
    pub fn split(kernels: impl IntoIterator<Item = (K, bool)>) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        for (kernel, is_timed) in kernels {
            match all.last_mut().filter(|last| last.is_timed == is_timed) {
                Some(last) => last.kernels.push(kernel),
                None => all.push(Self { is_timed, kernels: vec![kernel] }),
            }
        }
        all
    }
}

/// How long some launches took, in milliseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Elapsed {
    /// This is `None` if nothing was launched.
    pub device_ms: Option<f64>,
    pub host_ms: f64,
}

impl std::ops::AddAssign for Elapsed {
    fn add_assign(&mut self, other: Self) {
        self.device_ms =
            [self.device_ms, other.device_ms].into_iter().flatten().reduce(|a, b| a + b);
        self.host_ms += other.host_ms;
    }
}

/// Enqueues kernels back to back, and waits up to `timeout` seconds for each.
pub(super) fn run_kernels<'k, S: Session<Kernel: 'k>>(
    OpenDevice { session, watchdog, .. }: &OpenDevice<S>,
    kernels: impl IntoIterator<Item = &'k S::Kernel>,
    timeout: f64,
) -> Result<Elapsed, DeviceError> {
    let (start, enqueued) =
        (Instant::now(), kernels.into_iter().map(|kernel| session.launch(kernel)));
    let events = watchdog.compiling(|| enqueued.collect::<Result<Vec<_>, _>>())?;
    for event in &events {
        watchdog.launching(timeout, session.delayed_start(event), || session.wait(event))?;
    }
    let (host_ms, ends) = (start.elapsed().as_secs_f64() * 1e3, events.first().zip(events.last()));
    let device_ms = ends.map(|(first, last)| session.elapsed_ms(first, last)).transpose()?;
    Ok(Elapsed { device_ms, host_ms })
}

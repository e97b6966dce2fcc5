//! Keeps other work off a device while it is being timed, across threads and processes.
//!
//! Work that could disturb a timing holds the device's lock shared, and a timing holds it
//! exclusively.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::waits;
use crate::model::device::{Device, HOST_LOCK};

/// A held timing lock. Dropping it releases the lock.
pub struct TimingLock(File);

impl TimingLock {
    /// Takes the lock for work on the host's processors: waits until no CPU device is being timed,
    /// and holds off such timings.
    pub fn shared_host() -> Result<Self> {
        Self::shared(HOST_LOCK)
    }

    /// Takes the locks for timing a whole program: waits until no graphrun process works on the
    /// host's processors or on the device, and holds off such work.
    pub fn whole_machine(device: Option<&Device>) -> Result<Vec<Self>> {
        let own = device.map(Device::lock).filter(|lock| lock != HOST_LOCK);
        own.as_deref().into_iter().chain([HOST_LOCK]).map(Self::exclusive).collect()
    }

    pub(crate) fn shared(device: &str) -> Result<Self> {
        Self::take(device, false)
    }

    pub(crate) fn exclusive(device: &str) -> Result<Self> {
        Self::take(device, true)
    }

    fn take(device: &str, exclusive: bool) -> Result<Self> {
        let folder = user_folder()?;
        let open = |extension| File::create(folder.join(device).with_extension(extension));
        let take = || {
            // Every taker first queues at a second lock, the gate. Otherwise overlapping shared
            // holders could keep a timing waiting for ever.
            let (gate, held) = (Self(open("gate")?), Self(open("lock")?));
            for (Self(file), exclusive) in [(&gate, true), (&held, exclusive)] {
                let at_once = if exclusive { file.try_lock() } else { file.try_lock_shared() };
                if at_once.is_err() {
                    let lock = if exclusive { File::lock } else { File::lock_shared };
                    waits::reporting(&held.0, || lock(file))?;
                }
            }
            io::Result::Ok(held)
        };
        take().with_context(|| format!("cannot lock the device in {}", folder.display()))
    }
}

impl Drop for TimingLock {
    fn drop(&mut self) {
        // Closing the file would not release the lock while a child between fork and exec has a
        // copy of the descriptor.
        let _ = self.0.unlock();
    }
}

/// This user's folder for locks and workers' files.
pub(crate) fn user_folder() -> Result<PathBuf> {
    let folder = std::path::absolute(std::env::temp_dir())?
        .join(format!("graphrun-{}", rustix::process::getuid().as_raw()));
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    created.with_context(|| {
        format!("cannot create {}; set TMPDIR to a writable folder", folder.display())
    })?;
    Ok(folder)
}

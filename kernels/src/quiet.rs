//! Keeps a device quiet during a timing, across threads and processes.
//!
//! Work that could disturb a timing holds the device's lock shared, and a timing holds it alone.

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// The name of the lock for the host's processors, which a CPU device shares with our compilers.
pub(crate) const HOST: &str = "host";

/// A held lock.
pub struct Quiet(File);

impl Quiet {
    /// Waits until no CPU device is being timed, and holds off such timings.
    pub fn busy_host() -> Result<Self> {
        Self::busy(HOST)
    }

    /// Waits until none of our work runs on the host's processors or on a device, and keeps it so.
    pub fn whole_machine(device: Option<&crate::Device>) -> Result<Vec<Self>> {
        let own = device.map(|device| &*device.lock).filter(|lock| *lock != HOST);
        own.into_iter().chain([HOST]).map(Self::alone).collect()
    }

    pub(crate) fn busy(device: &str) -> Result<Self> {
        Self::take(device, File::lock_shared)
    }

    pub(crate) fn alone(device: &str) -> Result<Self> {
        Self::take(device, File::lock)
    }

    fn take(device: &str, lock: fn(&File) -> std::io::Result<()>) -> Result<Self> {
        let folder = user_folder()?;
        let open = |extension| File::create(folder.join(device).with_extension(extension));
        let take = || {
            // Everyone queues at a gate first; else overlapping shared holders would starve a timing.
            let gate = Self(open("gate")?);
            gate.0.lock()?;
            let held = Self(open("lock")?);
            lock(&held.0).map(|()| held)
        };
        take().with_context(|| format!("cannot lock the device in {}", folder.display()))
    }
}

impl Drop for Quiet {
    fn drop(&mut self) {
        // Closing is not enough while a child between fork and exec has a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

/// This user's folder for locks and workers' files.
pub(crate) fn user_folder() -> Result<PathBuf> {
    let folder = std::path::absolute(std::env::temp_dir())?
        .join(format!("graphrun-{}", crate::system::user_id()));
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    created.with_context(|| {
        format!("cannot create {}; set TMPDIR to a writable folder", folder.display())
    })?;
    Ok(folder)
}

//! Locks on files. They hold across threads and processes, and end with the process.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use crate::files::{is_at, with_parent};

/// An exclusive lock on a file that stays in place.
pub(crate) struct Lock(File);

impl Lock {
    /// Waits for the lock.
    pub fn take(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        file.lock()?;
        Ok(Self(file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file may not release the lock, since a child process has a copy of the
        // descriptor between its fork and its exec.
        let _ = self.0.unlock();
    }
}

/// Opens a lock file, and creates it if it is missing.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    with_parent(path, || OpenOptions::new().read(true).append(true).create(true).open(path))
}

/// The sole right to compute one key, until it is dropped.
pub struct Claim {
    path: PathBuf,
    _lock: Lock,
}

impl Claim {
    pub(crate) fn take(path: PathBuf) -> io::Result<Self> {
        loop {
            let lock = Lock::take(&path)?;
            // The previous holder removes the file when it is done. The lock then protects nothing,
            // and must be taken again on a new file.
            if is_at(&lock.0, &path)? {
                return Ok(Self { path, _lock: lock });
            }
        }
    }

    /// Removes the file of a claim whose holder was killed. A claim that is still held stays, and so
    /// does a file with content, which is not a claim.
    pub(crate) fn remove_abandoned(path: PathBuf) -> io::Result<()> {
        let file = File::open(&path)?;
        if file.metadata()?.len() == 0 && file.try_lock().is_ok() && is_at(&file, &path)? {
            drop(Self { path, _lock: Lock(file) });
        }
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

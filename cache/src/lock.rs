//! Locks on files. They hold across threads and processes, and end with the process.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use crate::shelf::with_parent;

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
        // Closing is not enough: a child has a copy of the descriptor between fork and exec.
        let _ = self.0.unlock();
    }
}

/// Opens a lock file, making it if need be.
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
            // The holder that we waited for removed the file; newcomers lock its successor.
            if is_at(&lock.0, &path)? {
                return Ok(Self { path, _lock: lock });
            }
        }
    }

    /// Removes the file of a claim whose holder was killed. One that is held stays.
    pub(crate) fn sweep(path: PathBuf) -> io::Result<()> {
        let file = File::open(&path)?;
        if file.try_lock().is_ok() && is_at(&file, &path)? {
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

/// Whether `path` still names the open file.
pub(crate) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    #[cfg(unix)]
    let identity = |file: fs::Metadata| std::os::unix::fs::MetadataExt::ino(&file);
    #[cfg(not(unix))]
    let identity = |file: fs::Metadata| file.created().ok();
    let held = identity(file.metadata()?);
    Ok(fs::metadata(path).is_ok_and(|named| identity(named) == held))
}

//! A worker's private folder: its working directory, and the home of its driver's caches.
//!
//! A crash can corrupt PoCL's cache, and PoCL searches the working directory for headers. So
//! neither may be shared with another process.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::system;
use crate::worker::timing_lock::user_folder;

const PREFIX: &str = "worker-";
/// The most bytes of a kernel's `printf` output that are kept.
const MOST_PRINTED: u64 = 64 << 10;
/// The free bytes that a worker needs. This is more than a compiler writes to any one file.
const ROOM_NEEDED: usize = 4 << 20;

pub(super) struct Folder {
    pub path: PathBuf,
    /// The file that standard output goes to, which is where drivers write what kernels print. A
    /// lock on this file shows that the worker is alive.
    printed: File,
}

impl Folder {
    /// Creates the folder and makes it the working directory. Also returns the original standard
    /// output, which carries the replies.
    pub fn enter() -> Result<(Self, File)> {
        let parent = user_folder()?;
        remove_abandoned(&parent);
        let path = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?.keep();
        let printed =
            File::options().read(true).append(true).create(true).open(path.join("printed"))?;
        printed.lock()?;
        let stdout = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdout(&printed)?;
        std::env::set_current_dir(&path)?;
        Ok((Self { path, printed }, stdout))
    }

    /// Fails if the disk is full. A driver that cannot write its files reports a compile error,
    /// aborts or exports half a binary, and any of those would be held against the variant for good.
    pub fn check_room(&self) -> Result<()> {
        let probe = self.path.join("probe");
        let written = fs::write(&probe, vec![0; ROOM_NEEDED]);
        let _ = fs::remove_file(probe);
        written.with_context(|| {
            let folder = self.path.parent().unwrap_or(&self.path).display();
            format!("the driver needs room in {folder}; free some, or set TMPDIR to another disk")
        })
    }

    /// Returns what kernels have printed since the last call.
    pub fn take_printed(&self) -> Result<String> {
        system::flush_c_streams();
        let (mut file, mut bytes) = (&self.printed, Vec::new());
        file.rewind()?;
        file.take(MOST_PRINTED).read_to_end(&mut bytes)?;
        let more = file.metadata()?.len() - bytes.len() as u64;
        file.set_len(0)?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(if more > 0 { format!("{text}\n[{more} more bytes]\n") } else { text.into_owned() })
    }
}

/// How many workers this user has on the machine.
pub(super) fn live_workers() -> usize {
    let entries = user_folder().into_iter().flat_map(fs::read_dir).flatten().flatten();
    entries.filter(|entry| is_in_use(&entry.path())).count()
}

fn is_in_use(folder: &Path) -> bool {
    File::open(folder.join("printed")).is_ok_and(|file| file.try_lock().is_err())
}

/// Removes the folders of workers that have died.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        // A folder this young may belong to a worker that has not taken its lock yet.
        let age = entry
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && age > Some(Duration::from_secs(30))
            && !is_in_use(&entry.path())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

//! The project's own folder, `.graphrun/`, which holds its snapshot and its lock.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use graphrun_graph::Snapshot;

use super::{ledger, saved};
use crate::input::paths::STATE;
use crate::recipe::Progress;

pub fn snapshot_path() -> PathBuf {
    Path::new(STATE).join("snapshot")
}

/// Loads the snapshot for a command that only reads it.
pub fn last_snapshot() -> Snapshot {
    let mut snapshot = Snapshot::load(&snapshot_path());
    ledger::recover(&mut snapshot, true);
    snapshot
}

/// Locks the project until the returned file is dropped. Two runs in one project must take turns,
/// since both would publish the same files.
pub fn lock_project(progress: &Progress) -> Result<File> {
    let folder = Path::new(STATE);
    let lock = || {
        if !folder.join(".gitignore").exists() {
            fs::create_dir_all(folder)?;
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
        let file = File::create(folder.join("lock"))?;
        if file.try_lock().is_err() {
            progress.note("waiting for another graphrun in this project");
            file.lock()?;
        }
        Ok::<_, std::io::Error>(file)
    };
    let lock = lock().with_context(|| {
        format!("cannot write to {STATE}/; graphrun needs a folder that it may write results to")
    })?;
    saved::rescue_from_state_folder(progress)?;
    Ok(lock)
}

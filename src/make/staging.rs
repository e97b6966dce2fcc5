//! Writes a target's files under `.graphrun/` first, so that publishing them takes only a rename
//! and never leaves half a file.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use graphrun_cache::Store;

use crate::input::paths::{STATE, published_path, results_of};
use crate::recipe::target::Artifact;

/// The temporary name of a file that is being copied into a `results/` on another file system.
const IN_TRANSIT: &str = ".graphrun-partial";

fn folder() -> PathBuf {
    Path::new(STATE).join("staging")
}

/// A complete file that is not yet published. It is removed when dropped.
pub struct StagedFile(Option<PathBuf>);

impl StagedFile {
    pub fn write(artifact: &Artifact, store: &Store) -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        fs::create_dir_all(folder())?;
        let path = folder().join(COUNT.fetch_add(1, Ordering::Relaxed).to_string());
        let staged = Self(Some(path.clone()));
        match artifact {
            Artifact::Bytes(bytes) => fs::write(&path, bytes)?,
            Artifact::Stored(content) => {
                let intact = store.copy_blob(content.digest, &path)?;
                ensure!(intact, "its content has just gone from the store; run again");
                if content.executable {
                    let mode = fs::metadata(&path)?.permissions().mode();
                    let mode = mode | (mode & 0o444) >> 2;
                    fs::set_permissions(&path, fs::Permissions::from_mode(mode))?;
                }
            }
        }
        Ok(staged)
    }

    /// Moves the file to `results/TARGET/NAME`.
    pub fn publish(mut self, target: &str, name: &str) -> io::Result<()> {
        let (from, to) = (self.0.clone().unwrap_or_default(), published_path(target, name));
        fs::create_dir_all(to.parent().unwrap_or(&to))?;
        match fs::rename(&from, &to) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                let transit = results_of(target).join(IN_TRANSIT);
                let moved = fs::copy(from, &transit).and_then(|_| fs::rename(&transit, to));
                moved.inspect_err(|_| _ = fs::remove_file(transit))
            }
            renamed => renamed.map(|()| self.0 = None),
        }
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        self.0.take().map(fs::remove_file);
    }
}

/// Removes the temporary files that a killed run left while it was publishing a target.
pub fn clean_up(target: &str) {
    let _ = fs::remove_dir_all(folder());
    let _ = fs::remove_file(results_of(target).join(IN_TRANSIT));
}

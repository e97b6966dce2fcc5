//! Writes a target's files under `.graphrun/` first, so that publishing them takes only a rename
//! and never leaves half a file.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use graphrun_cache::Store;
use tempfile::TempPath;

use crate::input::paths::{STATE, published_path, results_of};
use crate::recipe::Artifact;

/// The temporary name of a file that is being copied into a `results/` on another file system.
const IN_TRANSIT: &str = ".graphrun-partial";

fn folder() -> PathBuf {
    Path::new(STATE).join("staging")
}

/// Writes a file that is removed again unless it is published.
pub fn write(artifact: &Artifact, store: &Store) -> Result<TempPath> {
    fs::create_dir_all(folder())?;
    let path = tempfile::Builder::new().make_in(folder(), |_| Ok(()))?.into_temp_path();
    match artifact {
        Artifact::Bytes(bytes) => fs::write(&path, bytes)?,
        Artifact::Stored(content) => {
            let intact = store.copy_blob(content.digest, &path)?;
            ensure!(intact, "its content has just gone from the store; run again");
            if content.executable {
                let mode = fs::metadata(&path)?.permissions().mode();
                fs::set_permissions(&path, fs::Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
            }
        }
    }
    Ok(path)
}

/// Moves a staged file to `results/TARGET/NAME`.
pub fn publish(staged: TempPath, target: &str, name: &str) -> io::Result<()> {
    let to = published_path(target, name);
    fs::create_dir_all(to.parent().unwrap_or(&to))?;
    match staged.persist(&to) {
        Err(failed) if failed.error.kind() == ErrorKind::CrossesDevices => {
            let transit = results_of(target).join(IN_TRANSIT);
            let moved = fs::copy(&failed.path, &transit).and_then(|_| fs::rename(&transit, to));
            moved.inspect_err(|_| _ = fs::remove_file(transit))
        }
        renamed => Ok(renamed?),
    }
}

/// Removes the temporary files that a killed run left while it was publishing a target.
pub fn clean_up(target: &str) {
    let _ = fs::remove_dir_all(folder());
    let _ = fs::remove_file(results_of(target).join(IN_TRANSIT));
}

//! The trials of a kernel target that failed. They have the form of `results.json` without winners,
//! and are kept outside `results/`, so that nothing takes them for a current result.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Results;
use crate::input::paths::STATE;

/// The file that holds a failed target's trials.
pub fn path(target: &str) -> PathBuf {
    Path::new(STATE).join("failed").join(format!("{target}.json"))
}

pub fn save(results: &Results) -> Result<()> {
    let text = serde_json::to_string_pretty(results)? + "\n";
    let path = path(&results.target);
    let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// The trials of a target's last attempt, if that failed after any trial.
pub fn load(target: &str) -> Option<Results> {
    Results::read(&path(target)).ok()
}

/// Removes the trials of an earlier attempt, which do not explain the next one.
pub fn discard(target: &str) {
    let _ = fs::remove_file(path(target));
}

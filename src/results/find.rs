//! Finds and reads the `results.json` files in a `results/` folder.

use std::path::Path;

use anyhow::{Context, Result};

use super::{FILE, FORMAT, Results, provenance, read_versioned};
use crate::input::paths::results_of;

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        read_versioned(path, FORMAT)
    }

    /// Reads the results in a target's folder. Returns `None` if the target is not a kernel, even
    /// if it publishes a `results.json` of its own.
    pub fn of_target(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        let is_ours =
            |text: String| text.contains("\"compute_units\":") && text.contains("\"trials\":");
        match Self::read(&path) {
            Ok(results) => Ok(folder.ends_with(&results.target).then_some(results)),
            Err(_) if !path.exists() => Ok(None),
            Err(error) if folder.join(provenance::FILE).exists() => Err(error),
            Err(error) if std::fs::read_to_string(&path).is_ok_and(is_ours) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// The results that a target of this project has published, if they can be read.
    pub fn published(target: &str) -> Option<Self> {
        Self::of_target(&results_of(target)).ok()?
    }

    /// Reads the results of every kernel target in a `results/` folder, in order of their names.
    pub fn all_in(folder: &Path) -> Result<Vec<Self>> {
        let entries = std::fs::read_dir(folder)
            .with_context(|| format!("cannot read {}", folder.display()))?;
        let mut folders = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
        folders.sort();
        folders.iter().filter_map(|folder| Self::of_target(folder).transpose()).collect()
    }
}

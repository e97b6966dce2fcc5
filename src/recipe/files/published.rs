//! Paths under `results/`. A recipe sees there only what the targets that it needs have published.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::record::{Files, Listing};
use crate::input::error::refusal;
use crate::input::paths;

impl Files<'_> {
    /// Whether this target is made before the recipe runs.
    pub fn needs(&self, target: &str) -> bool {
        self.needs.contains_key(target)
    }

    /// For a path under `results/`, returns the files of the target that owns it, and the path's
    /// name within that target's folder.
    pub(super) fn published(&self, path: &Path) -> Result<Option<(&Listing, PathBuf)>> {
        let Some((target, rest)) = paths::owner(path) else { return Ok(None) };
        let listing = self.needs.get(&target).ok_or_else(|| {
            refusal(format!(
                "{} is read, but the target does not name results/{target} among its paths; add that to a kernel's `include` or a step's `inputs`",
                path.display()
            ))
        })?;
        Ok(Some((listing, rest)))
    }

    /// Builds the message for a file that does not exist, with a hint at the likely mistake.
    pub fn missing(&self, path: &Path) -> String {
        match (self.published(path), paths::owner(path)) {
            (Ok(Some((listing, _))), Some((target, _))) => {
                let names: Vec<_> = listing.keys().take(12).map(String::as_str).collect();
                format!(
                    "{} does not exist; `{target}` publishes: {}",
                    path.display(),
                    names.join(", ")
                )
            }
            _ if path.is_dir() => format!("{} is a folder; name a file in it", path.display()),
            _ if path.to_string_lossy().contains('*') => {
                format!(
                    "{} does not exist; there are no wildcards, so name each file, or a step's whole folder",
                    path.display()
                )
            }
            _ => format!("{} does not exist; paths are relative to the manifest", path.display()),
        }
    }
}

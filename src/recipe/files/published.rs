//! Paths under `results/`. A recipe sees there only what the targets that it needs have published.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::record::{Files, Listing};
use crate::input::error::refusal;
use crate::input::paths;

impl Files<'_> {
    /// The published files that a path under `results/` would be among, and its name there.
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

    /// Says that a file does not exist, and what there is instead if a target publishes its folder.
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

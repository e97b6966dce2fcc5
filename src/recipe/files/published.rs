//! Paths under `results/`. A recipe sees there only what the targets that it needs have published.

use std::path::{Path, PathBuf};

use anyhow::Result;
use graphrun_graph::{Content, Subject};

use super::record::{Files, Listing};
use crate::input::paths::Destination;
use crate::input::{on_disk, paths, refusal};

impl Files<'_> {
    /// Whether this target is made before the recipe runs.
    pub fn needs(&self, target: &str) -> bool {
        self.needs.contains_key(target)
    }

    /// For a path under `results/`, returns the files of the target that owns it, and the path's
    /// name within that target's folder.
    pub(super) fn published(&self, path: &Path) -> Result<Option<(&Listing, PathBuf)>> {
        let Some((target, rest)) = self.owner(path)? else { return Ok(None) };
        let listing = self.needs.get(&target);
        if !paths::tidy(path).starts_with(paths::RESULTS) {
            self.depend_on_detour(
                on_disk(path),
                listing.and_then(|files| files.get(rest.to_str()?)),
            )?;
        }
        let listing = listing.ok_or_else(|| {
            refusal(format!(
                "{} is read, but the target does not name results/{target} among its paths; add that to a kernel's `include` or a step's `inputs`",
                path.display()
            ))
        })?;
        Ok(Some((listing, rest)))
    }

    /// Like [`paths::owner`], but refuses a path into another project's `results/`, since nothing here
    /// would bring that up to date.
    pub fn owner(&self, path: &Path) -> Result<Option<(String, PathBuf)>> {
        let destination = Destination::of(path);
        let others = destination.other_projects(path);
        for manifest in others.iter().flat_map(|at| paths::MANIFESTS.map(|name| at.join(name))) {
            if self.observe(Subject::Entry(manifest.clone()))?.is_some() {
                let (path, manifest) = (path.display(), manifest.display());
                return Err(refusal(format!(
                    "{path} is a result of another project, and may be out of date; add {manifest} to \
                     this project's `include` and write the path as results/NAME/..., or use a copy of the file"
                )));
            }
        }
        Ok(destination.owner())
    }

    /// Records what a path that reaches `results/` indirectly leads to, since a link on its way may
    /// change.
    fn depend_on_detour(&self, path: PathBuf, published: Option<&Content>) -> Result<()> {
        match published {
            Some(content) => self.depend_on(&[self.facts.written(path, *content)]),
            None => {
                self.observe(Subject::Folder(path.clone()))?;
                self.observe(Subject::File(path))?;
            }
        }
        Ok(())
    }

    /// Refuses an input folder that is `results/` itself, whose content depends on what was made first.
    pub(super) fn refuse_all_of_results(folder: &Path) -> Result<()> {
        match paths::inside_results(folder).is_some_and(|rest| rest.as_os_str().is_empty()) {
            true => Err(refusal(format!(
                "{} leads to all of results/; name each target that is read, as in results/NAME",
                folder.display()
            ))),
            false => Ok(()),
        }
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
                    "{} does not exist; only a command's `inputs` may be patterns, so name each file",
                    path.display()
                )
            }
            _ => format!("{} does not exist; paths are relative to the manifest", path.display()),
        }
    }
}

//! Finds the files that a pattern stands for. Every folder on the way is recorded, so the next run
//! notices a file that starts or stops matching.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::folders::{MOST_DEPTH, too_deep};
use super::record::Files;
use crate::input::paths::{self, from_folder};
use crate::input::pattern::{ANY_FOLDERS, is_pattern, matching};

impl Files<'_> {
    /// Returns the files that a pattern matches, and those in the folders that it matches. The pattern
    /// and the answers are spelt as in a manifest that lies in `base`.
    pub fn matching(&self, base: &Path, pattern: &Path) -> Result<Vec<PathBuf>> {
        let mut reached = BTreeSet::from([PathBuf::new()]);
        for part in pattern.iter().map(|part| part.to_string_lossy()) {
            for folder in std::mem::take(&mut reached) {
                if part == ANY_FOLDERS {
                    self.add_folders(base, folder, MOST_DEPTH, &mut reached)?;
                } else if is_pattern(&part) {
                    let names = self.candidates(base, &folder)?.unwrap_or_default();
                    let names = matching(&part, names.iter().map(String::as_str));
                    reached.extend(names.into_iter().map(|name| folder.join(name)));
                } else if !self.is_unneeded(base, &folder, &part) {
                    reached.insert(folder.join(&*part));
                }
            }
        }
        let mut found = Vec::new();
        for written in reached {
            let path = from_folder(base, &written);
            if is_all_of_results(&path) {
                continue;
            }
            match self.files_under(&path)? {
                Some(names) => found.extend(names.iter().map(|name| written.join(name))),
                None => found.extend(self.content(&path)?.map(|_| written)),
            }
        }
        Ok(found)
    }

    /// The names in a folder. In `results/`, those are the targets that are made first.
    fn candidates(&self, base: &Path, folder: &Path) -> Result<Option<Vec<String>>> {
        match from_folder(base, folder) {
            path if is_all_of_results(&path) => Ok(Some(self.needs.keys().cloned().collect())),
            path => self.names_in(&path),
        }
    }

    /// Whether a name in `results/` is no target that is made first, as after `results/**`.
    fn is_unneeded(&self, base: &Path, folder: &Path, name: &str) -> bool {
        !self.needs(name) && is_all_of_results(&from_folder(base, folder))
    }

    /// Adds a folder and all folders below it, apart from hidden ones.
    fn add_folders(
        &self,
        base: &Path,
        folder: PathBuf,
        depth: usize,
        folders: &mut BTreeSet<PathBuf>,
    ) -> Result<()> {
        let Some(names) = self.candidates(base, &folder)? else { return Ok(()) };
        if depth == 0 {
            return Err(too_deep(&from_folder(base, &folder)));
        }
        for name in names.iter().filter(|name| !name.starts_with('.')) {
            self.add_folders(base, folder.join(name), depth - 1, folders)?;
        }
        folders.insert(folder);
        Ok(())
    }
}

fn is_all_of_results(path: &Path) -> bool {
    paths::inside_results(path).is_some_and(|rest| rest == Path::new(""))
}

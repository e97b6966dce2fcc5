//! Paths in an unpacked bundle, which has its own copy of every file from outside the project.

use std::path::{Path, PathBuf};

use super::record::Files;
use crate::input::{on_disk, paths};

impl Files<'_> {
    pub fn in_bundle(mut self, bundled: bool) -> Self {
        self.bundled = bundled;
        self
    }

    /// In a bundle, returns the original paths of the files and folders that came from outside the
    /// project.
    pub fn bundled_outside_paths(&self) -> Option<Vec<PathBuf>> {
        let entries =
            self.bundled.then(|| walkdir::WalkDir::new(paths::OUTSIDE).sort_by_file_name())?;
        Some(
            entries
                .into_iter()
                .flatten()
                .filter_map(|entry| paths::before_bundling(entry.path()))
                .collect(),
        )
    }

    pub fn is_in_bundle(&self) -> bool {
        self.bundled
    }

    /// Returns where a file is on disk. In a bundle, that is the bundle's copy if there is one.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let path = on_disk(path);
        let copy = self.bundled.then(|| paths::in_bundle(&self.recorded_path(&path)));
        copy.filter(|copy| copy.exists()).unwrap_or(path)
    }

    /// Returns the path under which a provenance lists a file. A bundle has no links, so there the
    /// place of the file's copy tells whether its path was tidied.
    pub(super) fn recorded_path(&self, path: &Path) -> PathBuf {
        match self.bundled && paths::in_bundle(path).exists() {
            true => paths::without_dots(path),
            false => paths::tidy(path),
        }
    }
}

//! Lists folders.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use graphrun_graph::Subject;
use graphrun_kernels::tidy_path;

use super::record::{Files, unreadable};
use crate::input::error::refusal;
use crate::input::file_names::name_to_text;
use crate::input::paths::{RESULTS, STATE};

/// The deepest that a folder may be. A link to a parent folder would make it endless.
const MOST_DEPTH: usize = 32;

impl Files<'_> {
    /// Returns the sorted names in a folder, or `None` if the path is not a folder.
    pub fn names_in(&self, folder: &Path) -> Result<Option<Vec<String>>> {
        if let Some((listing, rest)) = self.published(folder)? {
            let inside = listing
                .keys()
                .filter_map(|name| Path::new(name).strip_prefix(&rest).ok()?.iter().next());
            let names: BTreeSet<_> =
                inside.map(|name| name.to_string_lossy().into_owned()).collect();
            return Ok((!names.is_empty() || rest.as_os_str().is_empty())
                .then(|| names.into_iter().collect()));
        }
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let folder = &self.locate(folder);
        if self.observe(Subject::Folder(folder.into()))?.is_none() {
            return Ok(None);
        }
        let entries = fs::read_dir(folder).map_err(|error| unreadable(folder, &error))?;
        let mut names: Vec<_> =
            entries.flatten().map(|entry| name_to_text(entry.file_name())).collect();
        let is_project = tidy_path(folder).as_os_str().is_empty();
        names.retain(|name| !(name == STATE || name == ".git" || (is_project && name == RESULTS)));
        names.sort();
        Ok(Some(names))
    }

    /// Returns the sorted relative paths of all files below a folder, or `None` if the path is not
    /// a folder.
    pub fn files_under(&self, folder: &Path) -> Result<Option<Vec<PathBuf>>> {
        self.descend(folder, MOST_DEPTH, true)
    }

    pub(super) fn descend(
        &self,
        folder: &Path,
        depth: usize,
        must_end: bool,
    ) -> Result<Option<Vec<PathBuf>>> {
        let Some(names) = self.names_in(folder)? else { return Ok(None) };
        if depth == 0 && must_end {
            return Err(refusal(format!(
                "{} is more than {MOST_DEPTH} folders deep; is there a loop of links?",
                folder.display()
            )));
        }
        let mut files = Vec::new();
        for name in names.iter().filter(|_| depth > 0) {
            match self.descend(&folder.join(name), depth - 1, must_end)? {
                Some(inside) => files.extend(inside.iter().map(|file| Path::new(name).join(file))),
                None => files.push(name.into()),
            }
        }
        Ok(Some(files))
    }
}

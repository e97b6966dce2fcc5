//! Lists folders.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use anyhow::Result;
use graphrun_graph::Subject;
use regex::Regex;

use super::record::{Files, unreadable};
use crate::input::paths::{RESULTS, SAVED, STATE, manifest_in};
use crate::input::{name_to_text, refusal};

/// The deepest that a folder may be. A link to a parent folder would make it endless.
pub(super) const MOST_DEPTH: usize = 32;

/// The names that editors, file managers, Python and build tools leave beside the user's files.
static BY_PRODUCT: LazyLock<Regex> = LazyLock::new(|| {
    let editors = r".*~|#.*#|\.#.*|\..*\.(sw[a-px]|kate-swp)|\.~lock\..*#|\.ipynb_checkpoints";
    let systems = r"\.DS_Store|\._.*|Thumbs\.db|\.nfs[0-9a-f]{16,}";
    let python = r"__pycache__|\.(mypy|pytest|ruff)_cache";
    let builds = r"CMakeCache\.txt|CMakeFiles|\.ninja_(log|deps)";
    Regex::new(&format!("^({editors}|{systems}|{python}|{builds})$")).expect("the pattern is valid")
});

/// The sorted names in a folder, without by-products and without what git and graphrun keep there.
pub(super) fn listed_names(folder: &Path) -> io::Result<Vec<String>> {
    let is_current = || Path::new(".").canonicalize().ok() == folder.canonicalize().ok();
    let is_project = || manifest_in(folder).is_some() || is_current();
    let is_ours = |name: &str| {
        name == STATE || name == ".git" || ([RESULTS, SAVED].contains(&name) && is_project())
    };
    let names = fs::read_dir(folder)?.flatten().map(|entry| name_to_text(entry.file_name()));
    let mut names =
        Vec::from_iter(names.filter(|name| !is_ours(name) && !BY_PRODUCT.is_match(name)));
    names.sort();
    Ok(names)
}

pub(super) fn too_deep(folder: &Path) -> anyhow::Error {
    let folder = folder.display();
    refusal(format!("{folder} is more than {MOST_DEPTH} folders deep; is there a loop of links?"))
}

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
        listed_names(folder).map(Some).map_err(|error| unreadable(folder, &error))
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
        if must_end {
            Self::refuse_all_of_results(folder)?;
        }
        let Some(names) = self.names_in(folder)? else { return Ok(None) };
        if depth == 0 && must_end {
            return Err(too_deep(folder));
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

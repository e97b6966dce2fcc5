//! Source files straight from the file system.

use std::fs;
use std::io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::files::SourceFiles;

/// Stands for the working directory in a list of folders to search. PoCL always searches there for
/// headers, so graphrun must too. Other files that lie there are not part of any program.
pub(crate) const WORKING_DIRECTORY: &str = "";

pub(crate) struct Disk;

impl Disk {
    /// The files in a folder and below it, relative to it and sorted.
    pub(crate) fn files_under(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
        let cannot = || format!("cannot read the folder {}", folder.display());
        fs::read_dir(folder).with_context(cannot)?;
        let walk = WalkDir::new(folder).max_depth(depth).follow_links(true).sort_by_file_name();
        let files = walk.into_iter().flatten().filter(|entry| entry.file_type().is_file());
        Ok(files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.into())).collect())
    }
}

impl SourceFiles for Disk {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        match fs::read(path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => {
                Ok(None)
            }
            read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn nearby(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        if folder == WORKING_DIRECTORY { Ok(Vec::new()) } else { Self::files_under(folder, 2) }
    }
}

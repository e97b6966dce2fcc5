//! Writes a source's headers to a folder, where a compiler can find them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files::tidy_path;
use crate::model::source::Source;

/// Headers lie this deep in a staging folder, which leaves room for names that start with `..`.
pub(crate) const NESTING: &str = "1/2/3/4";

/// Where a worker writes headers for the compiler, relative to its private folder.
pub(crate) const STAGING_FOLDER: &str = "headers";

impl Source {
    /// Empties a folder and writes the headers into it. The compiler must search its subfolder
    /// [`NESTING`].
    pub(crate) fn stage(&self, folder: &Path) -> io::Result<()> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        for (path, text) in self.staged_files() {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, text)?;
        }
        Ok(())
    }

    /// The headers by their paths in a staging folder. A name with a detour, such as `a/../b.h`, comes
    /// before `b.h`, so that it does not take its place.
    pub(crate) fn staged_files(&self) -> impl Iterator<Item = (PathBuf, &[u8])> {
        let stays = |path: &Path| path.is_relative() && !tidy_path(path).starts_with("..");
        let mut files = Vec::from_iter(
            self.staged.iter().map(|(name, text)| (Path::new(NESTING).join(name), &text[..])),
        );
        files.retain(|(path, _)| path.ancestors().all(stays));
        files.sort_by_key(|(path, _)| tidy_path(path).as_os_str() == path.as_os_str());
        files.into_iter()
    }
}

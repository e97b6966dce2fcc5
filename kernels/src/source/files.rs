//! How source files are read and named.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;

/// Where source files come from.
pub trait SourceFiles {
    /// A file's bytes, or `None` if there is no such file.
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>>;

    /// The files in a folder and its direct subfolders, relative to it.
    fn nearby(&self, folder: &Path) -> Result<Vec<PathBuf>>;
}

/// A file's text, without a byte-order mark and with Unix line ends.
pub(crate) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// The one path that identifies a file, whichever links or detours lead to it.
pub(crate) fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| tidy_path(path))
}

/// The path without `.` and with each `..` cancelled against the name before it.
pub fn tidy_path(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match (part, tidy.components().next_back()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(tidy.pop()),
            _ => tidy.push(part),
        }
    }
    tidy
}

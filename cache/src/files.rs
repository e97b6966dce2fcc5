//! Small helpers for the file system.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Calls `create`, which creates `path`. If the parent folder is missing, makes it and tries again.
pub(crate) fn with_parent<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match (if_present(create())?, path.parent()) {
        (Some(created), _) => Ok(created),
        (None, Some(parent)) => fs::create_dir_all(parent).and_then(|()| create()),
        (None, None) => Err(ErrorKind::NotFound.into()),
    }
}

/// The entries of a folder whose names start with `prefix`. An unreadable folder has none.
pub(crate) fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect()
}

/// Whether a text could be the random part of a name that the `tempfile` crate chose.
pub(crate) fn is_random_suffix(text: &str) -> bool {
    text.len() == 6 && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Whether an error says that the store may be read but not written.
pub(crate) fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

/// Whether `path` still names the open file.
pub(crate) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let inode = file.metadata()?.ino();
    Ok(fs::metadata(path).is_ok_and(|named| named.ino() == inode))
}

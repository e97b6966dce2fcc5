//! Writes a file that the user asked for, such as a report or a trace.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;

/// Writes a file beside its place and then renames it, so that a failure leaves the earlier one.
pub fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut File) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let replace = || {
        // Renaming would replace a device or a pipe.
        if path.exists() && !path.is_file() {
            return write(&mut File::create(path)?);
        }
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let mut temporary = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        write(temporary.as_file_mut())?;
        Ok(temporary.persist(path).map(drop)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

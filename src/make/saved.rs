//! Keeps the user's versions of published files. They go to a folder of their own, because
//! `results/`, `.graphrun/` and the store may all be deleted at any time.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::input::paths::{SAVED, STATE};
use crate::recipe::Progress;

/// Moves each file at or below `FOLDER/NAME` to `graphrun-saved/TARGET/N/`, with the first number that
/// is free for it.
pub fn save(
    folder: &Path,
    target: impl AsRef<Path>,
    name: &Path,
    progress: &Progress,
) -> Result<()> {
    let saved = Path::new(SAVED).join(target);
    let is_free = |place: &PathBuf| {
        place.symlink_metadata().is_err_and(|error| error.kind() != ErrorKind::NotADirectory)
    };
    let entries = WalkDir::new(folder.join(name)).follow_root_links(false).contents_first(true);
    for entry in entries.into_iter().flatten() {
        let (path, name) = (entry.path(), entry.path().strip_prefix(folder)?);
        if entry.file_type().is_dir() {
            let _ = fs::remove_dir(path);
            continue;
        }
        let mut places = (1..=u16::MAX).map(|number| saved.join(number.to_string()).join(name));
        let cannot = || format!("cannot move your version of {} to {SAVED}/", path.display());
        let place = places.find(is_free).with_context(cannot)?;
        move_file(path, &place).with_context(cannot)?;
        let (path, place) = (path.display(), place.display());
        progress.warn(format!("{path} may hold your own changes, so it was moved to {place}"));
    }
    Ok(())
}

/// Renames a file or a link, even to another file system.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    match (fs::rename(from, to).map_err(|error| error.kind()), fs::read_link(from)) {
        (Err(ErrorKind::CrossesDevices), Ok(target)) => std::os::unix::fs::symlink(target, to)?,
        (Err(ErrorKind::CrossesDevices), Err(_)) => _ = fs::copy(from, to)?,
        (renamed, _) => return Ok(renamed?),
    }
    fs::remove_file(from)
}

/// Moves out the files that release 0.1.0 saved as `.graphrun/replaced/TARGET/N/NAME`.
pub fn rescue_from_state_folder(progress: &Progress) -> Result<()> {
    let folder = Path::new(STATE).join("replaced");
    for version in
        WalkDir::new(&folder).min_depth(2).max_depth(2).sort_by_file_name().into_iter().flatten()
    {
        let target = version.path().parent().and_then(Path::file_name).unwrap_or_default();
        save(version.path(), target, Path::new(""), progress)?;
        let _ = fs::remove_dir(folder.join(target)).and_then(|()| fs::remove_dir(&folder));
    }
    Ok(())
}

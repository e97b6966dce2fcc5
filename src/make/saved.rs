//! Keeps the user's versions of published files. They go to a folder of their own, because
//! `results/`, `.graphrun/` and the store may all be deleted at any time.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::input::paths::{SAVED, STATE};
use crate::recipe::progress::Progress;

/// Moves a file or folder to `graphrun-saved/TARGET/N/NAME`, with the first number that is free.
pub fn save(path: &Path, target: impl AsRef<Path>, name: &Path, progress: &Progress) -> Result<()> {
    let place = |number: u32| Path::new(SAVED).join(&target).join(number.to_string()).join(name);
    let is_free = |place: &PathBuf| {
        place.symlink_metadata().is_err_and(|error| error.kind() != ErrorKind::NotADirectory)
    };
    let (shown, saved) = (path.display(), (1..=u16::MAX.into()).map(place).find(is_free));
    let cannot = || format!("cannot move your version of {shown} to the folder {SAVED}/");
    let saved = saved.with_context(cannot)?;
    move_to(path, &saved).with_context(cannot)?;
    progress
        .warn(format!("{shown} may hold your own changes, so it was moved to {}", saved.display()));
    Ok(())
}

/// Renames a file or folder, even to another file system.
fn move_to(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        renamed => return renamed,
    }
    if from.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to)?;
    } else if from.is_dir() {
        for entry in fs::read_dir(from)?.flatten() {
            move_to(&entry.path(), &to.join(entry.file_name()))?;
        }
        return fs::remove_dir(from);
    } else {
        fs::copy(from, to)?;
    }
    fs::remove_file(from)
}

/// Moves out the files that release 0.1.0 saved as `.graphrun/replaced/TARGET/N/NAME`.
pub fn rescue_from_state_folder(progress: &Progress) -> Result<()> {
    let folder = Path::new(STATE).join("replaced");
    for entry in
        WalkDir::new(&folder).sort_by_file_name().contents_first(true).into_iter().flatten()
    {
        let mut parts = entry.path().strip_prefix(&folder)?.iter();
        match (parts.next(), parts.next()) {
            (Some(target), Some(_)) if !entry.file_type().is_dir() => {
                save(entry.path(), target, parts.as_path(), progress)?;
            }
            _ => drop(fs::remove_dir(entry.path())),
        }
    }
    Ok(())
}

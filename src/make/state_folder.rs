//! The project's own folder, `.graphrun/`, which holds its log and its lock.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use graphrun_graph::{Announcement, Memo, Snapshot, Subject};

use super::outline::OUTLINE_NOTE;
use super::{saved, staging};
use crate::input::paths::{STATE, published_path};
use crate::recipe::Progress;

/// Loads the snapshot for a command that only reads it.
pub fn last_snapshot() -> Snapshot {
    load_snapshot(true)
}

/// Loads the snapshot, and adds the files that earlier runs published before they were killed.
pub fn load_snapshot(is_read_only: bool) -> Snapshot {
    let mut snapshot = Snapshot::load(&Path::new(STATE).join("log"));
    for Announcement { origin, target, files } in std::mem::take(&mut snapshot.announced) {
        let published = files.into_iter().filter_map(|(name, content)| {
            let (id, now) =
                snapshot.facts.observe(Subject::File(published_path(&target, &name))).ok()?;
            (now == Some(content)).then_some(id)
        });
        let earlier = snapshot.memos.get(&target).unwrap_or(Memo::unfinished(&target, &origin));
        let outputs = earlier.outputs.iter().chain(published).collect();
        let memo =
            Memo { setting: None, origin: origin.as_str().into(), outputs, ..earlier }.encode();
        snapshot.memos.insert(memo);
        // The killed run may have read another manifest, which had targets that this one lacks.
        snapshot.remove_note(&format!("{OUTLINE_NOTE}{origin}"));
        if !is_read_only {
            staging::clean_up(&target);
        }
    }
    snapshot
}

/// Locks the project until the returned file is dropped. Two runs in one project must take turns,
/// since both would publish the same files.
pub fn lock_project(progress: &Progress) -> Result<File> {
    let folder = Path::new(STATE);
    let lock = || {
        if !folder.join(".gitignore").exists() {
            fs::create_dir_all(folder)?;
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
        let file = File::create(folder.join("lock"))?;
        if file.try_lock().is_err() {
            progress.note("waiting for another graphrun in this project");
            file.lock()?;
        }
        Ok::<_, std::io::Error>(file)
    };
    let lock = lock().with_context(|| {
        format!("cannot write to {STATE}/; graphrun needs a folder that it may write results to")
    })?;
    saved::rescue_from_state_folder(progress)?;
    Ok(lock)
}

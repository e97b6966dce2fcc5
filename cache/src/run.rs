//! One process's corner of the store: its journal, its unfinished files and its scratch folders.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::journal::{self, Use};
use crate::lock::{self, Claim, Lock};
use crate::shelf::{Shelf, Sort, children, if_present, is_read_only, with_parent};
use crate::{Digest, index};

const PREFIX: &str = "run-";
const JOURNAL: &str = "journal";

pub(crate) struct Run {
    /// Where this run writes: the store, or a stand-in for a read-only one.
    pub shelf: Shelf,
    folder: TempDir,
    files_made: AtomicU64,
    announced: Mutex<Announced>,
    stand_in: Option<TempDir>,
}

struct Announced {
    gate: File,
    /// Locked for as long as the process lives, which is how others know that it does.
    journal: File,
    listed: HashSet<(Sort, Digest)>,
}

impl Run {
    pub fn start(shelf: &Shelf) -> io::Result<Self> {
        match Self::start_in(shelf.clone()) {
            Err(error) if is_read_only(&error) => {
                let stand_in = TempDir::with_prefix("graphrun-store-")?;
                let run = Self::start_in(Shelf(stand_in.path().into()))?;
                Ok(Self { stand_in: Some(stand_in), ..run })
            }
            started => started,
        }
    }

    fn start_in(shelf: Shelf) -> io::Result<Self> {
        // No sweep may see the folder before its journal is locked.
        let gate = lock::open(&shelf.gate())?;
        gate.lock_shared()?;
        let runs = shelf.runs();
        let folder = with_parent(&runs.join(PREFIX), || TempDir::with_prefix_in(PREFIX, &runs))?;
        let journal = lock::open(&folder.path().join(JOURNAL))?;
        journal.lock()?;
        gate.unlock()?;
        let announced = Mutex::new(Announced { gate, journal, listed: HashSet::new() });
        Ok(Self { shelf, folder, files_made: AtomicU64::new(0), announced, stand_in: None })
    }

    /// Whether what this run writes ends with it, because the store is read-only.
    pub fn is_temporary(&self) -> bool {
        self.stand_in.is_some()
    }

    /// Keeps files from being collected until [`Run::release`]. Call it before relying on them: a
    /// collection then either sees the journal's new entries, or is over when this returns.
    pub fn keep(&self, uses: impl IntoIterator<Item = Use>) -> io::Result<()> {
        let Announced { gate, journal, listed } = &mut *self.announced.lock();
        let mut entries = Vec::new();
        for entry in uses {
            if listed.insert((entry.sort, entry.digest)) || entry.added > 0 {
                entry.append_to(&mut entries);
            }
        }
        if entries.is_empty() {
            return Ok(());
        }
        gate.lock_shared()?;
        let written = journal.write_all(&entries);
        gate.unlock().and(written)
    }

    /// What the run has used so far.
    pub fn journal(&self) -> io::Result<Vec<u8>> {
        fs::read(self.folder.path().join(JOURNAL))
    }

    /// Gives up everything that was kept.
    pub fn release(&self) -> io::Result<()> {
        let mut announced = self.announced.lock();
        announced.listed.clear();
        announced.journal.set_len(0)
    }

    pub fn scratch(&self) -> io::Result<TempDir> {
        TempDir::with_prefix_in("", self.folder.path())
    }

    /// A new file that nobody sees until it is admitted.
    pub fn aside(&self) -> io::Result<Aside<'_>> {
        let number = self.files_made.fetch_add(1, Ordering::Relaxed);
        let path = self.folder.path().join(format!("new-{number}"));
        Ok(Aside { file: File::create_new(&path)?, path, run: self, admitted: false })
    }

    /// Stores bytes as a record or blob.
    pub fn write(&self, sort: Sort, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        let mut aside = self.aside()?;
        aside.file.write_all(bytes)?;
        aside.admit(Use { sort, digest, added: bytes.len() as u64 })
    }

    /// Whether other runs have folders in the store, be they alive or not.
    pub fn has_company(&self) -> bool {
        children(&self.shelf.runs(), PREFIX).len() > 1
    }
}

/// An unfinished record or blob, removed when dropped.
pub(crate) struct Aside<'run> {
    pub file: File,
    path: PathBuf,
    run: &'run Run,
    admitted: bool,
}

impl Aside<'_> {
    pub fn admit(mut self, entry: Use) -> io::Result<()> {
        self.run.keep([entry])?;
        self.run.shelf.admit(&self.path, entry.sort, entry.digest)?;
        self.admitted = true;
        Ok(())
    }
}

impl Drop for Aside<'_> {
    fn drop(&mut self) {
        if !self.admitted {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Clears up after killed runs, and gives what the living ones keep. Needs the gate.
pub(crate) fn sweep(shelf: &Shelf, _gate: &Lock) -> io::Result<HashSet<(Sort, Digest)>> {
    let mut kept = HashSet::new();
    for folder in children(&shelf.runs(), PREFIX) {
        let path = folder.join(JOURNAL);
        let entries = if_present(fs::read(&path))?.unwrap_or_default();
        if File::open(&path).is_ok_and(|journal| journal.try_lock().is_err()) {
            kept.extend(journal::uses(&entries).map(|entry| (entry.sort, entry.digest)));
        } else {
            // Its files count towards the cap like any others. A full disk must not stop a sweep.
            let _ = index::hand_in(shelf, &entries);
            remove_tree(&folder);
        }
    }
    for path in children(&shelf.claims(), "") {
        if path.file_name().is_some_and(|name| name.to_string_lossy().parse::<Digest>().is_ok()) {
            let _ = Claim::sweep(path);
        }
    }
    Ok(kept)
}

/// Removes a folder, even if a step left read-only ones in it. A failure waits for the next sweep.
fn remove_tree(folder: &Path) {
    #[cfg(unix)]
    for entry in WalkDir::new(folder).into_iter().flatten() {
        if entry.file_type().is_dir() {
            let open = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let _ = fs::set_permissions(entry.path(), open);
        }
    }
    let _ = fs::remove_dir_all(folder);
}

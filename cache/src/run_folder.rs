//! The folder that each process has in the store while it runs. The folder holds the process's
//! journal, its unfinished files and its scratch folders.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::files::{children, if_present, is_read_only, with_parent};
use crate::journal::{self, JournalEntry};
use crate::layout::{FileKind, StoreLayout};
use crate::lock::{self, Claim, Lock};
use crate::{Digest, index};

/// No folder of the user's would have a name that starts like this.
const PREFIX: &str = "run-graphrun-";
const JOURNAL: &str = "journal";

pub(crate) struct RunFolder {
    /// The store that this run writes to. If the user's store is read-only, this is a temporary
    /// one.
    pub layout: StoreLayout,
    folder: TempDir,
    files_made: AtomicU64,
    journal: Mutex<OpenJournal>,
    temporary_store: Option<TempDir>,
}

struct OpenJournal {
    collection_lock: File,
    /// The process holds a lock on this file until it ends, so others can tell whether it is alive.
    file: File,
    listed: HashSet<(FileKind, Digest)>,
}

impl RunFolder {
    pub fn start(layout: &StoreLayout) -> io::Result<Self> {
        match Self::start_in(layout.clone()) {
            Err(error) if is_read_only(&error) => {
                let temporary_store = TempDir::with_prefix("graphrun-store-")?;
                let run = Self::start_in(StoreLayout(temporary_store.path().into()))?;
                Ok(Self { temporary_store: Some(temporary_store), ..run })
            }
            started => started,
        }
    }

    fn start_in(layout: StoreLayout) -> io::Result<Self> {
        let collection_lock = lock::open(&layout.collection_lock())?;
        let (folder, journal) = locked_folder(&layout, &collection_lock, None)?;
        let journal =
            Mutex::new(OpenJournal { collection_lock, file: journal, listed: HashSet::new() });
        Ok(Self { layout, folder, files_made: AtomicU64::new(0), journal, temporary_store: None })
    }

    /// Whether this run writes to a temporary store, because the user's store is read-only.
    pub fn is_temporary(&self) -> bool {
        self.temporary_store.is_some()
    }

    /// Protects files from garbage collection until [`RunFolder::release`]. Call it before relying on the
    /// files. A collection either sees the new entries in the journal, or has ended when this
    /// returns.
    pub fn keep(&self, uses: impl IntoIterator<Item = JournalEntry>) -> io::Result<()> {
        let OpenJournal { collection_lock, file, listed } = &mut *self.journal.lock();
        let mut entries = Vec::new();
        for entry in uses {
            if listed.insert((entry.kind, entry.digest)) || entry.added > 0 {
                entry.append_to(&mut entries);
            }
        }
        if entries.is_empty() {
            return Ok(());
        }
        collection_lock.lock_shared()?;
        let written = file.write_all(&entries);
        collection_lock.unlock().and(written)
    }

    /// The run's journal so far.
    pub fn journal(&self) -> io::Result<Vec<u8>> {
        fs::read(self.folder.path().join(JOURNAL))
    }

    /// Empties the journal, so that the files which it listed may be collected again.
    pub fn release(&self) -> io::Result<()> {
        let mut journal = self.journal.lock();
        journal.listed.clear();
        journal.file.set_len(0)
    }

    pub fn scratch(&self) -> io::Result<TempDir> {
        TempDir::with_prefix_in("", self.folder.path())
    }

    /// A scratch folder whose path depends only on the store and the name, unless that path is taken.
    pub fn named_scratch(&self, name: Option<Digest>) -> io::Result<Scratch> {
        if name.is_some() {
            let collection_lock = lock::open(&self.layout.collection_lock())?;
            if let Ok((folder, journal)) = locked_folder(&self.layout, &collection_lock, name) {
                return Ok(Scratch { folder, _journal: Some(journal) });
            }
        }
        Ok(Scratch { folder: self.scratch()?, _journal: None })
    }

    /// Creates a file that other processes do not see until it is committed.
    pub fn create_file(&self) -> io::Result<PendingFile<'_>> {
        let number = self.files_made.fetch_add(1, Ordering::Relaxed);
        let path = self.folder.path().join(format!("new-{number}"));
        Ok(PendingFile { file: File::create_new(&path)?, path, run: self, committed: false })
    }

    /// Stores bytes as a record or blob.
    pub fn write(&self, kind: FileKind, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        let mut pending = self.create_file()?;
        pending.file.write_all(bytes)?;
        pending.commit(JournalEntry { kind, digest, added: bytes.len() as u64 })
    }

    /// Whether the store holds the folder of another run, which may be in progress or killed.
    pub fn has_other_runs(&self) -> bool {
        run_folders(&self.layout).len() > 1
    }
}

/// A temporary folder in the store. Dropping it removes the folder.
pub struct Scratch {
    folder: TempDir,
    _journal: Option<File>,
}

impl Scratch {
    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Creates a folder under `runs/`, with the journal whose lock shows that the folder is in use.
fn locked_folder(
    layout: &StoreLayout,
    collection_lock: &File,
    name: Option<Digest>,
) -> io::Result<(TempDir, File)> {
    let (runs, mut builder) = (layout.runs(), tempfile::Builder::new());
    let prefix = name.map_or(PREFIX.into(), |name| format!("{PREFIX}{name:.12}"));
    builder.prefix(&prefix).rand_bytes(if name.is_some() { 0 } else { 6 });
    let create = || {
        let folder = with_parent(&runs.join(PREFIX), || builder.tempdir_in(&runs))?;
        let journal = lock::open(&folder.path().join(JOURNAL))?;
        journal.lock().map(|()| (folder, journal))
    };
    // A folder whose journal is not locked yet would be taken for a killed run's, and removed.
    collection_lock.lock_shared()?;
    let created = create();
    collection_lock.unlock().and(created)
}

/// A record or blob that is still being written. Dropping it removes the file.
pub(crate) struct PendingFile<'run> {
    pub file: File,
    path: PathBuf,
    run: &'run RunFolder,
    committed: bool,
}

impl PendingFile<'_> {
    pub fn commit(mut self, entry: JournalEntry) -> io::Result<()> {
        self.run.keep([entry])?;
        self.run.layout.commit(&self.path, entry.kind, entry.digest)?;
        self.committed = true;
        Ok(())
    }
}

impl Drop for PendingFile<'_> {
    fn drop(&mut self) {
        if !self.committed {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The folders of the runs that are in progress or were killed. Any other entry of `runs/` is left
/// out, since it may be the user's.
fn run_folders(layout: &StoreLayout) -> Vec<PathBuf> {
    children(&layout.runs(), PREFIX)
}

/// Removes the folders and claims of killed runs, and returns the files that the runs in progress
/// use. The caller must hold the collection lock.
pub(crate) fn remove_abandoned(
    layout: &StoreLayout,
    _collection_lock: &Lock,
) -> io::Result<HashSet<(FileKind, Digest)>> {
    let mut kept = HashSet::new();
    for folder in run_folders(layout) {
        let path = folder.join(JOURNAL);
        let entries = if_present(fs::read(&path))?.unwrap_or_default();
        if File::open(&path).is_ok_and(|journal| journal.try_lock().is_err()) {
            kept.extend(journal::uses(&entries).map(|entry| (entry.kind, entry.digest)));
        } else {
            // The killed run's files count towards the size limit too. A failure is ignored, so
            // that a full disk cannot stop the clean-up.
            let _ = index::submit_journal(layout, &entries);
            remove_tree(&folder);
        }
    }
    for path in children(&layout.claims(), "") {
        if path.file_name().is_some_and(|name| name.to_string_lossy().parse::<Digest>().is_ok()) {
            let _ = Claim::remove_abandoned(path);
        }
    }
    Ok(kept)
}

/// Removes a folder, even if a step left read-only folders in it. If that fails, the next clean-up
/// tries again.
fn remove_tree(folder: &Path) {
    for entry in WalkDir::new(folder).into_iter().flatten() {
        if entry.file_type().is_dir() {
            let open = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let _ = fs::set_permissions(entry.path(), open);
        }
    }
    let _ = fs::remove_dir_all(folder);
}

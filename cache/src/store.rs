//! The store as a run sees it: records and blobs, from the local folder or the shared cache.

use std::collections::HashSet;
use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::digest::CopyError;
use crate::format::{self, Marks};
use crate::index::{self, Index};
use crate::journal::Use;
use crate::lock::Lock;
use crate::run::{self, Run};
use crate::shared::Shared;
use crate::shelf::{Found, Shelf, Sort, if_present, is_read_only};
use crate::warnings::Warnings;
use crate::{Claim, Collected, Damage, Digest, Record, Stats, Verified, gc, survey};

const DEFAULT_MAX_BYTES: u64 = 20 << 30;

/// A folder of results, optionally backed by a shared cache.
pub struct Store {
    shelf: Shelf,
    id: Digest,
    max_bytes: u64,
    shared: Option<Shared>,
    /// Started at first use, so that a run with nothing to do writes nothing.
    run: OnceLock<Run>,
    /// Blobs that this run keeps and has checked or written.
    sound: Mutex<HashSet<Digest>>,
    /// The store's own marks that had to be written anew when it was opened.
    mended: Vec<&'static str>,
    warnings: Warnings,
}

impl Store {
    /// Opens the store and the shared cache that the `GRAPHRUN_*CACHE*` variables describe.
    /// `offline` leaves out a shared cache that needs the network.
    pub fn from_env(offline: bool) -> Result<Self> {
        let folder = env::var_os("GRAPHRUN_CACHE").filter(|folder| !folder.is_empty());
        let folder = (folder.map(PathBuf::from))
            .or_else(|| Some(dirs::cache_dir()?.join("graphrun")))
            .context("this user has no cache folder; set GRAPHRUN_CACHE to one")?;
        let max_bytes = match variable("GRAPHRUN_CACHE_MAX_SIZE") {
            None => DEFAULT_MAX_BYTES,
            Some(text) => text.parse::<ByteSize>().map(|size| size.as_u64()).map_err(|_| {
                anyhow!("GRAPHRUN_CACHE_MAX_SIZE is `{text}`, not a size such as 500MB or 20GiB")
            })?,
        };
        let shared = Shared::from_env(offline)?;
        Ok(Self { max_bytes, shared, ..Self::open(&folder)? })
    }

    /// Opens the store in a folder, making it if need be, with no shared cache.
    pub fn open(folder: &Path) -> Result<Self> {
        let cannot = || format!("cannot use the store in {}", folder.display());
        let shelf = Shelf(std::path::absolute(folder).with_context(cannot)?);
        let marks = Marks::read(&shelf).map_err(|newer| {
            anyhow!("{}: {newer}; upgrade, or set GRAPHRUN_CACHE to another folder", cannot())
        })?;
        let (id, mended) =
            match marks.id().map_or_else(|| format::establish(&shelf), |id| Ok((id, vec![]))) {
                Err(error) if error.downcast_ref().is_some_and(is_read_only) => {
                    (format::random_id(), vec![])
                }
                established => established.with_context(cannot)?,
            };
        Ok(Self {
            shelf,
            id,
            max_bytes: DEFAULT_MAX_BYTES,
            shared: None,
            run: OnceLock::new(),
            sound: Mutex::default(),
            mended,
            warnings: Warnings::default(),
        })
    }

    /// The store's folder, as an absolute path.
    pub fn folder(&self) -> &Path {
        &self.shelf.0
    }

    /// An identity that differs for another store, and for this one with another shared cache.
    pub fn id(&self) -> Digest {
        match &self.shared {
            None => self.id,
            Some(shared) => Digest::of_value(&(self.id, shared.identity())),
        }
    }

    /// The shared cache's address and mode, in words.
    pub fn shared_cache(&self) -> Option<String> {
        self.shared.as_ref().map(Shared::to_string)
    }

    /// Stores bytes.
    pub fn put_blob(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.holds(digest) {
            self.writing(|run| run.write(Sort::Blob, digest, bytes))?;
            self.sound.lock().insert(digest);
        }
        Ok(digest)
    }

    /// Stores a file's content. It is read once, so the digest is that of what was stored even if
    /// the file is changing.
    pub fn put_file(&self, path: &Path) -> Result<Digest> {
        let cannot = || format!("cannot read {}", path.display());
        self.put_stream(&mut File::open(path).with_context(cannot)?)?.with_context(cannot)
    }

    /// Stores all that a reader gives. The outer error is the store's, the inner one the reader's.
    pub fn put_stream(&self, reader: &mut dyn Read) -> Result<io::Result<Digest>> {
        self.writing(|run| {
            let mut aside = run.aside()?;
            let (digest, added) = match Digest::of_copy(reader, &mut aside.file) {
                Ok(copied) => copied,
                Err(CopyError::Read(error)) => return Ok(Err(error)),
                Err(CopyError::Write(error)) => return Err(error),
            };
            if !self.holds(digest) {
                aside.admit(Use { sort: Sort::Blob, digest, added })?;
                self.sound.lock().insert(digest);
            }
            Ok(Ok(digest))
        })
    }

    /// A blob's content, if it is there and intact.
    pub fn blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.find_blob(digest, || Ok(Vec::new())).unwrap_or_else(|error| {
            self.warn_unreadable(Sort::Blob, digest, &error);
            None
        })
    }

    /// Copies a blob to a new file. False, with no file left, if it is absent or damaged.
    pub fn copy_blob(&self, digest: Digest, to: &Path) -> Result<bool> {
        // Whatever is in the way may be a link, which must not be written through.
        let create = || match File::create_new(to) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                fs::remove_file(to).and_then(|()| File::create_new(to))
            }
            created => created,
        };
        let copied = self.find_blob(digest, create).map(|file| file.is_some());
        if !matches!(copied, Ok(true)) {
            let _ = fs::remove_file(to);
        }
        copied.with_context(|| format!("cannot copy a stored file to {}", to.display()))
    }

    /// The record for a key, if it and all its blobs are intact. They are then safe from
    /// collection until [`Store::finish`].
    pub fn record(&self, key: Digest) -> Option<Record> {
        let local = self.shelves().find_map(|shelf| self.local_record(shelf, key));
        let Some(shared) = &self.shared else { return local };
        if local.is_some() {
            shared.offer(key);
            return local;
        }
        let record = shared.record(key, &self.warnings)?;
        let whole = record.blobs.iter().all(|&blob| self.holds(blob) || self.download(blob));
        (whole && self.write_record(key, &record).is_ok()).then_some(record)
    }

    /// Stores a record, in place of any earlier one. Its blobs must have been stored.
    pub fn put_record(&self, key: Digest, record: &Record) -> Result<()> {
        self.write_record(key, record)?;
        if let Some(shared) = &self.shared {
            shared.replace(key);
        }
        Ok(())
    }

    /// Waits until no other thread or process is computing a key, and keeps them from starting.
    pub fn claim(&self, key: Digest) -> Result<Claim> {
        self.in_run(|run| Claim::take(run.shelf.claims().join(key.to_string())))
    }

    /// A fresh folder on the store's file system. If the process is killed, a later run removes it.
    pub fn scratch(&self) -> Result<TempDir> {
        self.in_run(Run::scratch)
    }

    /// The trouble that the store has worked around since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    /// Ends a run: uploads to the shared cache, notes what was used, and collects garbage if the
    /// store is over its cap. Trouble becomes warnings. Another run may follow.
    pub fn finish(&self) {
        let Some(run) = self.run.get() else { return };
        if let Some(shared) = &self.shared {
            let shelves: Vec<_> = self.shelves().collect();
            if !shared.finish(&shelves, &self.warnings) {
                // The next run must not take itself for a no-op, as it has uploads to make up for.
                let _ = format::forget_id(&self.shelf);
            }
        }
        if !run.is_temporary()
            && let Err(error) = self.tidy(run)
        {
            let folder = self.folder().display();
            self.warnings.add(format!("cannot tidy the store in {folder}: {error:#}"));
        }
        self.sound.lock().clear();
        let _ = run.release();
    }

    /// Counts what the store holds.
    pub fn stats(&self) -> Stats {
        survey::stats(&self.shelf, self.max_bytes)
    }

    /// Checks every file, and removes or rebuilds the damaged ones.
    pub fn verify(&self) -> Result<Verified> {
        let mut verified = survey::verify(&self.shelf)
            .with_context(|| format!("cannot verify the store in {}", self.folder().display()))?;
        verified.damaged.extend(self.mended.iter().map(|&file| Damage {
            file: file.into(),
            problem: "was unreadable".into(),
            mended: true,
        }));
        Ok(verified)
    }

    /// Removes the least recently used results until at most `max_bytes` remain; by default, the
    /// store's own cap. What runs in progress use is spared.
    pub fn collect(&self, max_bytes: Option<u64>) -> Result<Collected> {
        gc::collect(&self.shelf, max_bytes.unwrap_or(self.max_bytes))
            .with_context(|| format!("cannot collect garbage in {}", self.folder().display()))
    }

    fn tidy(&self, run: &Run) -> Result<()> {
        index::hand_in(&self.shelf, &run.journal()?)?;
        if run.has_company() {
            run::sweep(&self.shelf, &Lock::take(&self.shelf.gate())?)?;
        }
        if index::is_due(&self.shelf, self.max_bytes / 100) {
            let size = Index::lock(&self.shelf)?.catch_up()?;
            if size > self.max_bytes {
                // Some way under the cap, or every following run would collect again.
                gc::collect(&self.shelf, self.max_bytes / 10 * 9)?;
            }
        }
        Ok(())
    }

    fn run(&self) -> io::Result<&Run> {
        match self.run.get() {
            Some(run) => Ok(run),
            None => Run::start(&self.shelf).map(|run| self.run.get_or_init(|| run)),
        }
    }

    fn in_run<T>(&self, work: impl FnOnce(&Run) -> io::Result<T>) -> Result<T> {
        self.run().and_then(work).map_err(|error| {
            let advice = match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                    "; free some space, for instance with `graphrun cache gc --max-size SIZE`, \
                     or set GRAPHRUN_CACHE to a folder on another disk"
                }
                _ => "",
            };
            anyhow!("cannot write to the store in {}: {error}{advice}", self.folder().display())
        })
    }

    fn writing<T>(&self, work: impl FnOnce(&Run) -> io::Result<T>) -> Result<T> {
        self.in_run(|run| {
            if run.is_temporary() {
                let folder = self.folder().display();
                self.warnings
                    .add(format!("the store in {folder} is read-only; new work is not kept"));
            }
            work(run)
        })
    }

    fn write_record(&self, key: Digest, record: &Record) -> Result<()> {
        self.writing(|run| {
            run.keep(record.blobs.iter().map(|&blob| reading(Sort::Blob, blob)))?;
            run.write(Sort::Record, key, &record.encode(key))
        })
    }

    /// The local places to look in, the newest first.
    fn shelves(&self) -> impl Iterator<Item = &Shelf> {
        let stand_in = self.run().ok().filter(|run| run.is_temporary());
        stand_in.map(|run| &run.shelf).into_iter().chain([&self.shelf])
    }

    /// Keeps files that are being read. A full disk can prevent that, but should not prevent a hit.
    fn keep(&self, uses: impl IntoIterator<Item = Use>) {
        let _ = self.run().and_then(|run| run.keep(uses));
    }

    fn local_record(&self, shelf: &Shelf, key: Digest) -> Option<Record> {
        let found = shelf.record(key).inspect_err(|e| self.warn_unreadable(Sort::Record, key, e));
        let record = self.intact(found.ok()?, Sort::Record, key)?;
        let blobs = record.blobs.iter().map(|&blob| reading(Sort::Blob, blob));
        self.keep(blobs.chain([reading(Sort::Record, key)]));
        if record.blobs.iter().all(|&blob| self.holds(blob)) {
            return Some(record);
        }
        // If the record is gone as well, a collection came between, and nothing is wrong.
        if !matches!(if_present(fs::remove_file(shelf.path(Sort::Record, key))), Ok(None)) {
            let kind = &record.kind;
            self.warnings
                .add(format!("the stored {kind} {key:.12} has lost a file, and is dropped"));
        }
        None
    }

    /// Whether a blob is here and intact. It is hashed once a run.
    fn holds(&self, digest: Digest) -> bool {
        if self.sound.lock().contains(&digest) {
            return true;
        }
        let found = self.local_blob(digest, &mut || Ok(io::sink()));
        matches!(found.inspect_err(|e| self.warn_unreadable(Sort::Blob, digest, e)), Ok(Some(_)))
    }

    /// Copies a blob into a fresh writer from `create`, and gives that writer if it was intact.
    fn find_blob<W: Write>(
        &self,
        digest: Digest,
        mut create: impl FnMut() -> io::Result<W>,
    ) -> io::Result<Option<W>> {
        match self.local_blob(digest, &mut create)? {
            None if self.download(digest) => self.local_blob(digest, &mut create),
            found => Ok(found),
        }
    }

    fn local_blob<W: Write>(
        &self,
        digest: Digest,
        create: &mut impl FnMut() -> io::Result<W>,
    ) -> io::Result<Option<W>> {
        self.keep([reading(Sort::Blob, digest)]);
        for shelf in self.shelves() {
            let mut to = create()?;
            if self.intact(shelf.blob(digest, &mut to)?, Sort::Blob, digest).is_some() {
                self.sound.lock().insert(digest);
                return Ok(Some(to));
            }
        }
        self.sound.lock().remove(&digest);
        Ok(None)
    }

    fn download(&self, digest: Digest) -> bool {
        let (Some(shared), Ok(run)) = (&self.shared, self.run()) else { return false };
        let arrived = shared.blob(digest, run, &self.warnings);
        if arrived {
            self.sound.lock().insert(digest);
        }
        arrived
    }

    fn intact<T>(&self, found: Found<T>, sort: Sort, digest: Digest) -> Option<T> {
        match found {
            Found::Intact(value) => return Some(value),
            Found::Absent => {}
            Found::Damaged => {
                let path = self.shelf.path(sort, digest);
                self.warnings.add(format!("{} is damaged, and is dropped", path.display()));
            }
        }
        None
    }

    fn warn_unreadable(&self, sort: Sort, digest: Digest, error: &io::Error) {
        let path = self.shelf.path(sort, digest);
        self.warnings.add(format!("cannot read {}: {error}", path.display()));
    }
}

fn reading(sort: Sort, digest: Digest) -> Use {
    Use { sort, digest, added: 0 }
}

/// An environment variable, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

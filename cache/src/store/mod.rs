//! The store as a run sees it: opening it, and writing to it.

mod maintenance;
mod read;

use std::collections::HashSet;
use std::env;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::digest::CopyError;
use crate::environment::variable;
use crate::files::is_read_only;
use crate::format::{self, StoreHeader};
use crate::journal::JournalEntry;
use crate::layout::{FileKind, StoreLayout};
use crate::run_folder::{RunFolder, Scratch};
use crate::shared::SharedCache;
use crate::warnings::Warnings;
use crate::{Claim, Digest, Record, RunHistory, foreign_files};

const DEFAULT_MAX_BYTES: u64 = 20 << 30;

/// A folder of results, optionally backed by a shared cache.
pub struct Store {
    layout: StoreLayout,
    id: Digest,
    max_bytes: u64,
    shared: Option<SharedCache>,
    /// This process's folder in the store. It is created at first use, so that a run with nothing
    /// to do writes nothing.
    run: OnceLock<RunFolder>,
    /// The blobs that this run has checked or written, and protects from garbage collection.
    intact_blobs: Mutex<HashSet<Digest>>,
    /// Which of the `format` and `id` files were damaged and written again when the store was
    /// opened.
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
        let shared = SharedCache::from_env(offline)?;
        Ok(Self { max_bytes, shared, ..Self::open(&folder)? })
    }

    /// Opens the store in a folder, with no shared cache. A missing store is created, unless the
    /// folder already has other files under the names that a store uses.
    pub fn open(folder: &Path) -> Result<Self> {
        let cannot = || format!("cannot use the store in {}", folder.display());
        let layout = StoreLayout(std::path::absolute(folder).with_context(cannot)?);
        let header = StoreHeader::read(&layout).map_err(|newer| {
            anyhow!("{}: {newer}; upgrade, or set GRAPHRUN_CACHE to another folder (if no newer graphrun has used it, delete its file `format`)", cannot())
        })?;
        if !header.has_current_format {
            foreign_files::check(&layout).with_context(cannot)?;
        }
        let (id, mended) = match header
            .intact_id()
            .map_or_else(|| format::write_header(&layout), |id| Ok((id, vec![])))
        {
            Err(error) if error.downcast_ref().is_some_and(is_read_only) => {
                (format::random_id(), vec![])
            }
            written => written.with_context(cannot)?,
        };
        Ok(Self {
            layout,
            id,
            max_bytes: DEFAULT_MAX_BYTES,
            shared: None,
            run: OnceLock::new(),
            intact_blobs: Mutex::default(),
            mended,
            warnings: Warnings::default(),
        })
    }

    /// The store's folder, as an absolute path.
    pub fn folder(&self) -> &Path {
        &self.layout.0
    }

    /// The history of runs, which is the user's data and has no part in the size limit.
    pub fn history(&self) -> RunHistory {
        RunHistory::of_store(&self.layout)
    }

    /// The store's identity. It also changes when the store is used with another shared cache.
    pub fn id(&self) -> Digest {
        match &self.shared {
            None => self.id,
            Some(shared) => Digest::of_value(&(self.id, shared.identity())),
        }
    }

    /// The shared cache's address and mode, in words.
    pub fn shared_cache(&self) -> Option<String> {
        self.shared.as_ref().map(SharedCache::to_string)
    }

    /// Stores bytes as a blob.
    pub fn put_blob(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.holds(digest) {
            self.writing(|run| run.write(FileKind::Blob, digest, bytes))?;
            self.intact_blobs.lock().insert(digest);
        }
        Ok(digest)
    }

    /// Stores a file's content as a blob. The file is read once, so the digest is that of what was
    /// stored even if the file is changing.
    pub fn put_file(&self, path: &Path) -> Result<Digest> {
        let cannot = || format!("cannot read {}", path.display());
        self.put_stream(&mut File::open(path).with_context(cannot)?)?.with_context(cannot)
    }

    /// Stores everything from a reader as a blob. The outer error is a failure of the store, and
    /// the inner error a failure of the reader.
    pub fn put_stream(&self, reader: &mut dyn Read) -> Result<io::Result<Digest>> {
        self.writing(|run| {
            let mut pending = run.create_file()?;
            let (digest, added) = match Digest::of_copy(reader, &mut pending.file) {
                Ok(copied) => copied,
                Err(CopyError::Read(error)) => return Ok(Err(error)),
                Err(CopyError::Write(error)) => return Err(error),
            };
            if !self.holds(digest) {
                pending.commit(JournalEntry { kind: FileKind::Blob, digest, added })?;
                self.intact_blobs.lock().insert(digest);
            }
            Ok(Ok(digest))
        })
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
        self.in_run(|run| Claim::take(run.layout.claims().join(key.to_string())))
    }

    /// A fresh folder on the store's file system. If the process is killed, a later run removes it.
    pub fn scratch(&self) -> Result<TempDir> {
        self.in_run(RunFolder::scratch)
    }

    /// Like [`Store::scratch`], but a `name` gives the same path each time, unless that is in use.
    pub fn named_scratch(&self, name: Option<Digest>) -> Result<Scratch> {
        self.in_run(|run| run.named_scratch(name))
    }

    /// The problems that the store has worked around since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    fn run(&self) -> io::Result<&RunFolder> {
        match self.run.get() {
            Some(run) => Ok(run),
            None => RunFolder::start(&self.layout).map(|run| self.run.get_or_init(|| run)),
        }
    }

    fn in_run<T>(&self, work: impl FnOnce(&RunFolder) -> io::Result<T>) -> Result<T> {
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

    fn writing<T>(&self, work: impl FnOnce(&RunFolder) -> io::Result<T>) -> Result<T> {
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
            run.keep(record.blobs.iter().map(|&blob| reading(FileKind::Blob, blob)))?;
            run.write(FileKind::Record, key, &record.encode(key))
        })
    }
}

fn reading(kind: FileKind, digest: Digest) -> JournalEntry {
    JournalEntry { kind, digest, added: 0 }
}

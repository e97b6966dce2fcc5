//! The store as a run sees it: opening it, and writing to it.

mod read;
mod upkeep;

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
use crate::format::{self, Marks};
use crate::journal::Use;
use crate::run::Run;
use crate::shared::Shared;
use crate::shelf::{Shelf, Sort, is_read_only};
use crate::warnings::Warnings;
use crate::{Claim, Digest, Record};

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
            anyhow!("{}: {newer}; upgrade, or set GRAPHRUN_CACHE to another folder (if no newer graphrun has used it, delete its file `format`)", cannot())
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
}

fn reading(sort: Sort, digest: Digest) -> Use {
    Use { sort, digest, added: 0 }
}

/// An environment variable, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

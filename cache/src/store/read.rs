//! Looks up records and blobs: locally first, then in the shared cache.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};

use super::{Store, reading};
use crate::files::if_present;
use crate::journal::JournalEntry;
use crate::layout::{FileKind, Found, StoreLayout};
use crate::{Digest, Record};

impl Store {
    /// A blob's content, if it is there and intact.
    pub fn blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.find_blob(digest, || Ok(Vec::new())).unwrap_or_else(|error| {
            self.warn_unreadable(FileKind::Blob, digest, &error);
            None
        })
    }

    /// Copies a blob to a new file. If the blob is absent or damaged, returns false and leaves no
    /// file.
    pub fn copy_blob(&self, digest: Digest, to: &Path) -> Result<bool> {
        // An existing file is removed first, since it may be a link to a file that must not change.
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
        let local = self.layouts().find_map(|layout| self.local_record(layout, key));
        let Some(shared) = &self.shared else { return local };
        if local.is_some() {
            shared.offer(key);
            return local;
        }
        self.shared_record(key).filter(|record| self.write_record(key, record).is_ok())
    }

    /// The shared cache's record for a key, which may be newer than the local one. Each key is
    /// looked up only once in a run.
    pub fn shared_record(&self, key: Digest) -> Option<Record> {
        let record = self.shared.as_ref()?.record(key, &self.warnings)?;
        record.blobs.iter().all(|&blob| self.holds(blob) || self.download(blob)).then_some(record)
    }

    /// The local stores to look in: the temporary one if there is one, then the user's.
    pub(super) fn layouts(&self) -> impl Iterator<Item = &StoreLayout> {
        let temporary_store = self.run().ok().filter(|run| run.is_temporary());
        temporary_store.map(|run| &run.layout).into_iter().chain([&self.layout])
    }

    /// Protects files that are being read from garbage collection. That fails on a full disk, where
    /// the files should still be found.
    fn keep(&self, uses: impl IntoIterator<Item = JournalEntry>) {
        let _ = self.run().and_then(|run| run.keep(uses));
    }

    fn local_record(&self, layout: &StoreLayout, key: Digest) -> Option<Record> {
        let found =
            layout.record(key).inspect_err(|e| self.warn_unreadable(FileKind::Record, key, e));
        let record = self.intact(found.ok()?, FileKind::Record, key)?;
        let blobs = record.blobs.iter().map(|&blob| reading(FileKind::Blob, blob));
        self.keep(blobs.chain([reading(FileKind::Record, key)]));
        if record.blobs.iter().all(|&blob| self.holds(blob)) {
            return Some(record);
        }
        // If the record is gone too, a collection removed it meanwhile, and nothing is wrong.
        if !matches!(if_present(fs::remove_file(layout.path(FileKind::Record, key))), Ok(None)) {
            let kind = &record.kind;
            self.warnings
                .add(format!("the stored {kind} {key:.12} has lost a file, and is dropped"));
        }
        None
    }

    /// Whether the local store has a blob intact. Each blob is hashed only once in a run.
    pub(super) fn holds(&self, digest: Digest) -> bool {
        if self.intact_blobs.lock().contains(&digest) {
            return true;
        }
        let found = self.local_blob(digest, &mut || Ok(io::sink()));
        matches!(
            found.inspect_err(|e| self.warn_unreadable(FileKind::Blob, digest, e)),
            Ok(Some(_))
        )
    }

    /// Copies a blob into a new writer from `create`, and returns that writer if the blob was
    /// intact.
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
        self.keep([reading(FileKind::Blob, digest)]);
        for layout in self.layouts() {
            let mut to = create()?;
            if self.intact(layout.blob(digest, &mut to)?, FileKind::Blob, digest).is_some() {
                self.intact_blobs.lock().insert(digest);
                return Ok(Some(to));
            }
        }
        self.intact_blobs.lock().remove(&digest);
        Ok(None)
    }

    fn download(&self, digest: Digest) -> bool {
        let (Some(shared), Ok(run)) = (&self.shared, self.run()) else { return false };
        let arrived = shared.blob(digest, run, &self.warnings);
        if arrived {
            self.intact_blobs.lock().insert(digest);
        }
        arrived
    }

    fn intact<T>(&self, found: Found<T>, kind: FileKind, digest: Digest) -> Option<T> {
        match found {
            Found::Intact(value) => return Some(value),
            Found::Absent => {}
            Found::Damaged => {
                let path = self.layout.path(kind, digest);
                self.warnings.add(format!("{} is damaged, and is dropped", path.display()));
            }
        }
        None
    }

    fn warn_unreadable(&self, kind: FileKind, digest: Digest, error: &io::Error) {
        let path = self.layout.path(kind, digest);
        self.warnings.add(format!("cannot read {}: {error}", path.display()));
    }
}

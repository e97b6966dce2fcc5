//! Looks up records and blobs: locally first, then in the shared cache.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};

use super::{Store, reading};
use crate::journal::Use;
use crate::shelf::{Found, Shelf, Sort, if_present};
use crate::{Digest, Record};

impl Store {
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

    /// The local places to look in, the newest first.
    pub(super) fn shelves(&self) -> impl Iterator<Item = &Shelf> {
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
    pub(super) fn holds(&self, digest: Digest) -> bool {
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

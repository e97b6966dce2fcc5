//! The layout of a store's folder, and checked reading of its records and blobs.
//!
//! ```text
//! format                 the text "graphrun store format 1"
//! id                     a random name, by which a project notices another store
//! blobs/ab/abcd…         content, named by its digest
//! records/ab/abcd…       a node's outcome, named by its key; `record.rs` has the encoding
//! runs/                  a folder for each run in progress, with its journal of the results used
//! claims/                a lock file for each node that is being computed
//! journals/              the journals of finished runs, until the index merges them
//! run-history/           a folder for each project's target, with a JSON record for each run
//! index.sled/            each record's last use and hits, which only garbage collection needs
//! index.seal             a digest of the index's files
//! gate.lock, index.lock  the locks for garbage collection and for the index
//! ```
//!
//! Records and blobs are written under a temporary name and then renamed. They are not synced to
//! disk, so a power failure may damage the newest, which their checksums then reveal.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use crate::files::{if_present, is_at, with_parent};
use crate::{Digest, Record};

/// The two kinds of file that hold results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FileKind {
    Record,
    Blob,
}

impl FileKind {
    fn folder(self) -> &'static str {
        match self {
            Self::Record => "records",
            Self::Blob => "blobs",
        }
    }

    /// The file's path relative to the top of a store, local or shared.
    pub fn name(self, digest: Digest) -> String {
        format!("{}/{digest:.2}/{digest}", self.folder())
    }
}

/// What a checked read found.
pub(crate) enum Found<T> {
    Intact(T),
    Absent,
    Damaged,
}

/// A record or blob as the file system lists it.
pub(crate) struct Listed {
    pub digest: Digest,
    pub size: u64,
    pub written: SystemTime,
}

/// The paths within one store's folder.
#[derive(Clone)]
pub(crate) struct StoreLayout(pub PathBuf);

impl StoreLayout {
    pub fn path(&self, kind: FileKind, digest: Digest) -> PathBuf {
        self.0.join(kind.name(digest))
    }

    /// The lock that garbage collection and clean-up hold exclusively. A run takes it shared while
    /// it creates its folder or adds to its journal.
    pub fn collection_lock(&self) -> PathBuf {
        self.0.join("gate.lock")
    }

    /// The folder with a lock file for each key that is being computed.
    pub fn claims(&self) -> PathBuf {
        self.0.join("claims")
    }

    /// The folder with a subfolder for each run in progress.
    pub fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    /// The folder where the journals of finished runs wait until the index merges them.
    pub fn journals(&self) -> PathBuf {
        self.0.join("journals")
    }

    /// Reads a record, without checking its blobs. A damaged record is removed.
    pub fn record(&self, key: Digest) -> io::Result<Found<Record>> {
        read_checked(&self.path(FileKind::Record, key), |file| {
            // Reading through `take` saves the system call that asks for the file's size.
            let mut bytes = Vec::with_capacity(4096);
            file.take(u64::MAX).read_to_end(&mut bytes)?;
            Ok(Record::decode(key, &bytes))
        })
    }

    /// Copies a blob to `to`. Discard the copy unless the blob was intact. A damaged blob is
    /// removed.
    pub fn blob(&self, digest: Digest, to: &mut dyn Write) -> io::Result<Found<()>> {
        read_checked(&self.path(FileKind::Blob, digest), |file| {
            Ok((Digest::of_copy(file, to)?.0 == digest).then_some(()))
        })
    }

    /// Moves a finished file to its final path.
    pub fn commit(&self, pending: &Path, kind: FileKind, digest: Digest) -> io::Result<()> {
        let path = self.path(kind, digest);
        with_parent(&path, || fs::rename(pending, &path))
    }

    /// Lists all records or all blobs. A file whose name the store would not have chosen is left
    /// out.
    pub fn list(&self, kind: FileKind) -> impl Iterator<Item = Listed> {
        let files = WalkDir::new(self.0.join(kind.folder())).min_depth(2).max_depth(2);
        files.into_iter().filter_map(move |entry| {
            let entry = entry.ok()?;
            let digest = entry.file_name().to_str()?.parse().ok()?;
            let metadata = entry.metadata().ok()?;
            let written = metadata.modified().ok()?;
            let listed = Listed { digest, size: metadata.len(), written };
            (entry.path() == self.path(kind, digest)).then_some(listed)
        })
    }
}

fn read_checked<T>(
    path: &Path,
    check: impl FnOnce(&mut File) -> io::Result<Option<T>>,
) -> io::Result<Found<T>> {
    let Some(mut file) = if_present(File::open(path))? else { return Ok(Found::Absent) };
    if let Some(value) = check(&mut file)? {
        return Ok(Found::Intact(value));
    }
    // Another run may have replaced the file by an intact one meanwhile, which must stay. In a
    // read-only store the removal fails, and that does no harm.
    if is_at(&file, path)? {
        let _ = fs::remove_file(path);
    }
    Ok(Found::Damaged)
}

//! The layout of a store's folder, and checked reading of its records and blobs.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use crate::{Digest, Record, lock};

/// The two sorts of file that hold results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sort {
    Record,
    Blob,
}

impl Sort {
    fn folder(self) -> &'static str {
        match self {
            Self::Record => "records",
            Self::Blob => "blobs",
        }
    }

    /// The file's place within a store, local or shared.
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

/// A store's folder.
#[derive(Clone)]
pub(crate) struct Shelf(pub PathBuf);

impl Shelf {
    pub fn path(&self, sort: Sort, digest: Digest) -> PathBuf {
        self.0.join(sort.name(digest))
    }

    /// The lock that is exclusive while anything is collected or swept, and shared while a run
    /// announces itself or what it uses.
    pub fn gate(&self) -> PathBuf {
        self.0.join("gate.lock")
    }

    /// Holds a lock file for each key that is being computed.
    pub fn claims(&self) -> PathBuf {
        self.0.join("claims")
    }

    /// Holds a folder for each run in progress.
    pub fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    /// Holds the journals of finished runs, until the index takes them in.
    pub fn journals(&self) -> PathBuf {
        self.0.join("journals")
    }

    /// Reads a record, without looking at its blobs. A damaged one is removed.
    pub fn record(&self, key: Digest) -> io::Result<Found<Record>> {
        read_checked(&self.path(Sort::Record, key), |file| {
            // Through `take`, so that the usual small record is read without a query of its size.
            let mut bytes = Vec::with_capacity(4096);
            file.take(u64::MAX).read_to_end(&mut bytes)?;
            Ok(Record::decode(key, &bytes))
        })
    }

    /// Copies a blob to `to`, which is worthless unless it was intact. A damaged one is removed.
    pub fn blob(&self, digest: Digest, to: &mut dyn Write) -> io::Result<Found<()>> {
        read_checked(&self.path(Sort::Blob, digest), |file| {
            Ok((Digest::of_copy(file, to)?.0 == digest).then_some(()))
        })
    }

    /// Moves a finished file to its place.
    pub fn admit(&self, aside: &Path, sort: Sort, digest: Digest) -> io::Result<()> {
        let path = self.path(sort, digest);
        with_parent(&path, || fs::rename(aside, &path))
    }

    /// Every file of one sort. Files that the store did not name are not its business.
    pub fn list(&self, sort: Sort) -> impl Iterator<Item = Listed> {
        let files = WalkDir::new(self.0.join(sort.folder())).min_depth(2).max_depth(2);
        files.into_iter().filter_map(move |entry| {
            let entry = entry.ok()?;
            let digest = entry.file_name().to_str()?.parse().ok()?;
            let metadata = entry.metadata().ok()?;
            let written = metadata.modified().ok()?;
            let listed = Listed { digest, size: metadata.len(), written };
            (entry.path() == self.path(sort, digest)).then_some(listed)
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
    // Another run may have put a sound file there meanwhile, and a read-only store keeps its own.
    if lock::is_at(&file, path)? {
        let _ = fs::remove_file(path);
    }
    Ok(Found::Damaged)
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Creates something at `path`, making its folder only when that turns out to be missing.
pub(crate) fn with_parent<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match (if_present(create())?, path.parent()) {
        (Some(created), _) => Ok(created),
        (None, Some(parent)) => fs::create_dir_all(parent).and_then(|()| create()),
        (None, None) => Err(ErrorKind::NotFound.into()),
    }
}

/// The entries of a folder whose names start with `prefix`; none if it cannot be read.
pub(crate) fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect()
}

/// Whether an error says that the store may be read but not written.
pub(crate) fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

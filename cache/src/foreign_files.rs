//! Tells a store from a folder of the user's own files, which a store would overwrite and delete.

use std::fs;

use anyhow::{Result, bail};
use walkdir::{DirEntry, WalkDir};

use crate::format::StoreHeader;
use crate::layout::{FileKind, StoreLayout};
use crate::{Digest, Record, history};

/// The files and folders in which a store replaces or deletes things. It never writes to its locks.
const STORE_NAMES: [&str; 11] = [
    "format",
    "id",
    "records",
    "blobs",
    "runs",
    "claims",
    "journals",
    history::FOLDER,
    "index.sled",
    "index.seal",
    "index.seal.new",
];

/// Another tool's blobs may be many and large, so only this many are hashed.
const BLOBS_TRIED: usize = 4;

/// Refuses a folder that is not a store, if it has something under one of a store's names. Files
/// with other names are safe beside a store.
pub(crate) fn check(layout: &StoreLayout) -> Result<()> {
    // A clean-up of old files leaves empty folders behind.
    let is_taken = |name: &&str| {
        let path = layout.0.join(name);
        let is_folder = |entry: DirEntry| entry.file_type().is_dir();
        match path.is_dir() {
            true => {
                !WalkDir::new(path).min_depth(1).into_iter().all(|entry| entry.is_ok_and(is_folder))
            }
            false => path.symlink_metadata().is_ok(),
        }
    };
    match STORE_NAMES.into_iter().find(is_taken) {
        Some(name) if !is_store(layout)? => bail!(
            "the folder is not a store, and a store could destroy its `{name}`; \
             name a new or empty folder, such as {}",
            layout.0.join("graphrun").display()
        ),
        _ => Ok(()),
    }
}

/// Whether graphrun made a store here. Any one sign is enough, since the other files may be damaged or
/// may have expired.
fn is_store(layout: &StoreLayout) -> Result<bool> {
    // The header is read afresh, since another process may have just started a store here.
    let header = StoreHeader::read(layout)?;
    let is_intact = |key| {
        let bytes = fs::read(layout.path(FileKind::Record, key)).unwrap_or_default();
        Record::decode(key, &bytes).is_some()
    };
    let is_named_by_content = |digest| {
        Digest::of_file(&layout.path(FileKind::Blob, digest)).is_ok_and(|found| found == digest)
    };
    Ok(header.has_current_format
        || (header.id.is_some() && layout.collection_lock().exists())
        || layout.list(FileKind::Record).any(|file| is_intact(file.digest))
        || layout
            .list(FileKind::Blob)
            .take(BLOBS_TRIED)
            .any(|file| is_named_by_content(file.digest)))
}

//! Tells a store from a folder of the user's own files, which a store would overwrite and delete.

use std::fs;

use anyhow::{Result, bail};

use crate::Record;
use crate::files::children;
use crate::format::StoreHeader;
use crate::layout::{FileKind, StoreLayout};

/// The files and folders in which a store replaces or deletes things. It never writes to its locks.
const STORE_NAMES: [&str; 10] = [
    "format",
    "id",
    "records",
    "blobs",
    "runs",
    "claims",
    "journals",
    "index.sled",
    "index.seal",
    "index.seal.new",
];

/// Refuses a folder that is not a store, if it has something under one of a store's names. Files
/// with other names are safe beside a store.
pub(crate) fn check(layout: &StoreLayout) -> Result<()> {
    let is_taken = |name: &&str| {
        let path = layout.0.join(name);
        if path.is_dir() {
            !children(&path, "").is_empty()
        } else {
            path.symlink_metadata().is_ok()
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

/// Whether graphrun made a store here. Any one sign is enough, since the other files may be damaged.
fn is_store(layout: &StoreLayout) -> Result<bool> {
    // The header is read afresh, since another process may have just started a store here.
    let header = StoreHeader::read(layout)?;
    let is_intact = |key| {
        let bytes = fs::read(layout.path(FileKind::Record, key)).unwrap_or_default();
        Record::decode(key, &bytes).is_some()
    };
    Ok(header.has_current_format
        || (header.id.is_some() && layout.collection_lock().exists())
        || layout.list(FileKind::Record).any(|file| is_intact(file.digest)))
}

//! Garbage collection. It removes the least recently used records first, and spares every file that
//! a run in progress uses.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs;

use anyhow::Result;
use serde::Serialize;

use crate::files::if_present;
use crate::index::Index;
use crate::layout::{FileKind, Found, StoreLayout};
use crate::lock::Lock;
use crate::run_folder;

/// What a collection did.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Collected {
    /// The number of records removed.
    pub removed_records: u64,
    /// The number of blobs removed.
    pub removed_blobs: u64,
    /// The size of the removed records and blobs.
    pub freed_bytes: u64,
    /// The size of the records and blobs that remain.
    pub bytes: u64,
    /// The part of `bytes` that runs in progress use. It stays even if it exceeds the size limit.
    pub bytes_in_use: u64,
}

/// Keeps the most recently used records that fit in `cap` bytes with their blobs, and removes all
/// other records and blobs.
pub(crate) fn collect(layout: &StoreLayout, cap: u64) -> Result<Collected> {
    let collection_lock = Lock::take(&layout.collection_lock())?;
    let mut kept = run_folder::remove_abandoned(layout, &collection_lock)?;
    let index = Index::lock(layout)?;
    // The index cannot be opened on a full disk, which is when collection is needed most. The
    // files' modification times then give the order.
    let mut usage = index.usage().unwrap_or_default();

    let mut records: Vec<_> = layout.list(FileKind::Record).collect();
    let blobs: HashMap<_, _> =
        layout.list(FileKind::Blob).map(|blob| (blob.digest, blob.size)).collect();
    records.sort_by_cached_key(|file| {
        let last = usage.get(&file.digest).map_or(file.written, |usage| usage.last);
        (Reverse(last), Reverse(file.written), file.digest)
    });
    // Records are removed before blobs, so that an interrupted collection leaves no record without
    // its blobs.
    let files: Vec<_> = (records.iter().map(|file| ((FileKind::Record, file.digest), file.size)))
        .chain(blobs.iter().map(|(&digest, &size)| ((FileKind::Blob, digest), size)))
        .collect();

    let in_use = files.iter().filter(|(file, _)| kept.contains(file)).map(|(_, size)| size).sum();
    let mut collected = Collected { bytes: in_use, bytes_in_use: in_use, ..Collected::default() };
    for file in &records {
        if kept.contains(&(FileKind::Record, file.digest)) {
            continue;
        }
        let Found::Intact(record) = layout.record(file.digest)? else { continue };
        let needed: HashSet<_> = record
            .blobs
            .into_iter()
            .filter(|&blob| !kept.contains(&(FileKind::Blob, blob)))
            .collect();
        let Some(size) = needed.iter().map(|blob| blobs.get(blob)).sum::<Option<u64>>() else {
            continue;
        };
        let cost = file.size + size;
        if cost > cap {
            // This record exceeds the limit by itself, which is no reason to drop all older ones.
            continue;
        }
        if collected.bytes + cost > cap {
            break;
        }
        collected.bytes += cost;
        kept.insert((FileKind::Record, file.digest));
        kept.extend(needed.into_iter().map(|blob| (FileKind::Blob, blob)));
    }

    for ((kind, digest), size) in files.into_iter().filter(|(file, _)| !kept.contains(file)) {
        if_present(fs::remove_file(layout.path(kind, digest)))?;
        collected.freed_bytes += size;
        match kind {
            FileKind::Record => collected.removed_records += 1,
            FileKind::Blob => collected.removed_blobs += 1,
        }
    }
    usage.retain(|&key, _| kept.contains(&(FileKind::Record, key)));
    // If this fails, the index has no checksum, and the next run rebuilds it.
    let _ = index.replace(&usage, collected.bytes);
    Ok(collected)
}

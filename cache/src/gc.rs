//! Garbage collection: least recently used first, sparing what runs in progress use.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs;

use anyhow::Result;
use serde::Serialize;

use crate::index::Index;
use crate::lock::Lock;
use crate::run;
use crate::shelf::{Found, Shelf, Sort, if_present};

/// What a collection did.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Collected {
    /// The number of records removed.
    pub removed_records: u64,
    /// The number of blobs removed.
    pub removed_blobs: u64,
    /// Their size.
    pub freed_bytes: u64,
    /// The size of the records and blobs that remain.
    pub bytes: u64,
    /// The part of that which runs in progress use. It stays even if it is over the cap.
    pub bytes_in_use: u64,
}

/// Keeps the most recently used records that fit in `cap` bytes with their blobs.
pub(crate) fn collect(shelf: &Shelf, cap: u64) -> Result<Collected> {
    let gate = Lock::take(&shelf.gate())?;
    let mut kept = run::sweep(shelf, &gate)?;
    let index = Index::lock(shelf)?;
    // A full disk stops sled, and is when collection is needed most. Files have their own times.
    let mut usage = index.usage().unwrap_or_default();

    let mut records: Vec<_> = shelf.list(Sort::Record).collect();
    let blobs: HashMap<_, _> =
        shelf.list(Sort::Blob).map(|blob| (blob.digest, blob.size)).collect();
    records.sort_by_cached_key(|file| {
        let last = usage.get(&file.digest).map_or(file.written, |usage| usage.last);
        (Reverse(last), Reverse(file.written), file.digest)
    });
    // Records come first, so that a collection that is cut short leaves none without its blobs.
    let files: Vec<_> = (records.iter().map(|file| ((Sort::Record, file.digest), file.size)))
        .chain(blobs.iter().map(|(&digest, &size)| ((Sort::Blob, digest), size)))
        .collect();

    let in_use = files.iter().filter(|(file, _)| kept.contains(file)).map(|(_, size)| size).sum();
    let mut collected = Collected { bytes: in_use, bytes_in_use: in_use, ..Collected::default() };
    for file in &records {
        if kept.contains(&(Sort::Record, file.digest)) {
            continue;
        }
        let Found::Intact(record) = shelf.record(file.digest)? else { continue };
        let needed: HashSet<_> =
            record.blobs.into_iter().filter(|&blob| !kept.contains(&(Sort::Blob, blob))).collect();
        let Some(size) = needed.iter().map(|blob| blobs.get(blob)).sum::<Option<u64>>() else {
            continue;
        };
        let cost = file.size + size;
        if cost > cap {
            // It could never stay, so it is no reason to drop everything older.
            continue;
        }
        if collected.bytes + cost > cap {
            break;
        }
        collected.bytes += cost;
        kept.insert((Sort::Record, file.digest));
        kept.extend(needed.into_iter().map(|blob| (Sort::Blob, blob)));
    }

    for ((sort, digest), size) in files.into_iter().filter(|(file, _)| !kept.contains(file)) {
        if_present(fs::remove_file(shelf.path(sort, digest)))?;
        collected.freed_bytes += size;
        match sort {
            Sort::Record => collected.removed_records += 1,
            Sort::Blob => collected.removed_blobs += 1,
        }
    }
    usage.retain(|&key, _| kept.contains(&(Sort::Record, key)));
    // Without its seal it is rebuilt by the next run.
    let _ = index.replace(&usage, collected.bytes);
    Ok(collected)
}

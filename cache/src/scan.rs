//! Reads a whole store, to gather statistics or to find damage.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::{fs, io};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::files::if_present;
use crate::index::{self, Index};
use crate::layout::{FileKind, Found, StoreLayout};
use crate::lock::Lock;
use crate::{Digest, Record, format, run_folder};

/// What a store holds.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The version of the store's format.
    pub format: u64,
    /// The number of records.
    pub records: u64,
    /// The number of blobs.
    pub blobs: u64,
    /// The size of all records and blobs.
    pub bytes: u64,
    /// The size above which a run collects garbage.
    pub max_bytes: u64,
    /// The statistics for each kind of record.
    pub kinds: BTreeMap<String, KindStats>,
}

/// The records of one kind.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct KindStats {
    /// The number of records.
    pub records: u64,
    /// The size of the records and their blobs. A blob that two kinds use counts for both.
    pub bytes: u64,
    /// How often a run found one of these records instead of doing the work.
    pub hits: u64,
}

/// What a check of every file found.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// The number of intact records.
    pub records: u64,
    /// The number of intact blobs.
    pub blobs: u64,
    /// The files that were not intact.
    pub damaged: Vec<Damage>,
}

/// A damaged file in the store.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// The file's path relative to the store's folder.
    pub file: String,
    /// What was wrong with the file.
    pub problem: String,
    /// Whether the file was removed or written again. A read-only store cannot be mended.
    pub mended: bool,
}

pub(crate) fn stats(layout: &StoreLayout, max_bytes: u64) -> Stats {
    // A read-only store has no index to open, and so shows no hits.
    let usage = Index::lock(layout).and_then(|index| index.usage()).unwrap_or_default();
    let blobs: HashMap<_, _> =
        layout.list(FileKind::Blob).map(|blob| (blob.digest, blob.size)).collect();
    let mut stats = Stats { format: format::VERSION, max_bytes, ..Stats::default() };
    (stats.blobs, stats.bytes) = (blobs.len() as u64, blobs.values().sum());
    let mut counted = HashSet::new();
    for file in layout.list(FileKind::Record) {
        stats.records += 1;
        stats.bytes += file.size;
        // The file is read directly, since a checked read would remove a damaged record before
        // `verify` could report it.
        let bytes = fs::read(layout.path(FileKind::Record, file.digest)).unwrap_or_default();
        let Some(record) = Record::decode(file.digest, &bytes) else { continue };
        let new = record.blobs.iter().filter(|&&blob| counted.insert((record.kind.clone(), blob)));
        let size = file.size + new.filter_map(|blob| blobs.get(blob)).sum::<u64>();
        let kind = stats.kinds.entry(record.kind).or_default();
        kind.records += 1;
        kind.bytes += size;
        kind.hits += usage.get(&file.digest).map_or(0, |usage| usage.hits);
    }
    stats
}

/// Reads every record and blob, and removes those that cannot be trusted.
pub(crate) fn verify(layout: &StoreLayout) -> Result<Verified> {
    let mut verified = Verified::default();
    let mut report_damage = |kind: FileKind, digest: Digest, problem: String| {
        let mended = !layout.path(kind, digest).exists();
        verified.damaged.push(Damage { file: kind.name(digest), problem, mended });
    };
    let unreadable = |kind: FileKind, digest| format!("cannot read {}", kind.name(digest));

    let mut intact = HashSet::new();
    for digest in layout.list(FileKind::Blob).map(|file| file.digest) {
        match layout
            .blob(digest, &mut io::sink())
            .with_context(|| unreadable(FileKind::Blob, digest))?
        {
            Found::Intact(()) => _ = intact.insert(digest),
            Found::Damaged => {
                report_damage(FileKind::Blob, digest, "does not match its digest".into())
            }
            Found::Absent => {}
        }
    }
    // A run in progress may have stored a blob since the blobs were listed.
    let is_intact = |blob: Digest| {
        intact.contains(&blob)
            || matches!(layout.blob(blob, &mut io::sink()), Ok(Found::Intact(())))
    };
    let mut records = 0;
    for key in layout.list(FileKind::Record).map(|file| file.digest) {
        match layout.record(key).with_context(|| unreadable(FileKind::Record, key))? {
            Found::Intact(record) => match record.blobs.iter().find(|&&blob| !is_intact(blob)) {
                None => records += 1,
                Some(lost) => {
                    // If the record is gone too, a collection removed it and then its blobs, which
                    // is not damage.
                    let removal = fs::remove_file(layout.path(FileKind::Record, key));
                    if !matches!(if_present(removal), Ok(None)) {
                        report_damage(
                            FileKind::Record,
                            key,
                            format!("has lost its blob {lost:.12}"),
                        );
                    }
                }
            },
            Found::Damaged => {
                report_damage(FileKind::Record, key, "does not match its checksum".into())
            }
            Found::Absent => {}
        }
    }
    (verified.records, verified.blobs) = (records, intact.len() as u64);

    // A read-only store refuses the lock, and has no use for its index.
    if let Ok(collection_lock) = Lock::take(&layout.collection_lock()) {
        run_folder::remove_abandoned(layout, &collection_lock)?;
        let index = Index::lock(layout)?;
        if index.was_damaged {
            let (file, problem) = (index::FOLDER.into(), "does not match its seal".into());
            verified.damaged.push(Damage { file, problem, mended: true });
        }
        // On a full disk this fails, and a later run does it. The damage found must still be
        // reported.
        let _ = index.update();
    }
    Ok(verified)
}

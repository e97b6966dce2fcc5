//! Looks at everything in a store: statistics, and the search for damage.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::{fs, io};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::index::{self, Index};
use crate::lock::Lock;
use crate::shelf::{Found, Shelf, Sort, if_present};
use crate::{Digest, Record, format, run};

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
    /// The size of both.
    pub bytes: u64,
    /// The size above which a run collects garbage.
    pub max_bytes: u64,
    /// The records by their kind.
    pub kinds: BTreeMap<String, KindStats>,
}

/// The records of one kind.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct KindStats {
    /// Their number.
    pub records: u64,
    /// Their size with their blobs. A blob that two kinds use counts for both.
    pub bytes: u64,
    /// How often a run found one and was spared the work.
    pub hits: u64,
}

/// What a check of every file found.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// The number of sound records.
    pub records: u64,
    /// The number of sound blobs.
    pub blobs: u64,
    /// Everything else.
    pub damaged: Vec<Damage>,
}

/// A file that was not what it should be.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// Its place within the store.
    pub file: String,
    /// What was wrong with it.
    pub problem: String,
    /// Whether it was removed or written anew. A read-only store cannot be mended.
    pub mended: bool,
}

pub(crate) fn stats(shelf: &Shelf, max_bytes: u64) -> Stats {
    // A read-only store has no index to open, and so shows no hits.
    let usage = Index::lock(shelf).and_then(|index| index.usage()).unwrap_or_default();
    let blobs: HashMap<_, _> =
        shelf.list(Sort::Blob).map(|blob| (blob.digest, blob.size)).collect();
    let mut stats = Stats { format: format::VERSION, max_bytes, ..Stats::default() };
    (stats.blobs, stats.bytes) = (blobs.len() as u64, blobs.values().sum());
    let mut counted = HashSet::new();
    for file in shelf.list(Sort::Record) {
        stats.records += 1;
        stats.bytes += file.size;
        // Not through the shelf, which would remove a damaged one before `verify` could name it.
        let bytes = fs::read(shelf.path(Sort::Record, file.digest)).unwrap_or_default();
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
pub(crate) fn verify(shelf: &Shelf) -> Result<Verified> {
    let mut verified = Verified::default();
    let mut condemn = |sort: Sort, digest: Digest, problem: String| {
        let mended = !shelf.path(sort, digest).exists();
        verified.damaged.push(Damage { file: sort.name(digest), problem, mended });
    };
    let unreadable = |sort: Sort, digest| format!("cannot read {}", sort.name(digest));

    let mut sound = HashSet::new();
    for digest in shelf.list(Sort::Blob).map(|file| file.digest) {
        match shelf.blob(digest, &mut io::sink()).with_context(|| unreadable(Sort::Blob, digest))? {
            Found::Intact(()) => _ = sound.insert(digest),
            Found::Damaged => condemn(Sort::Blob, digest, "does not match its digest".into()),
            Found::Absent => {}
        }
    }
    // A run in progress may have stored a blob since they were listed.
    let is_sound = |blob: Digest| {
        sound.contains(&blob) || matches!(shelf.blob(blob, &mut io::sink()), Ok(Found::Intact(())))
    };
    let mut records = 0;
    for key in shelf.list(Sort::Record).map(|file| file.digest) {
        match shelf.record(key).with_context(|| unreadable(Sort::Record, key))? {
            Found::Intact(record) => match record.blobs.iter().find(|&&blob| !is_sound(blob)) {
                None => records += 1,
                Some(lost) => {
                    // If it is gone already, a collection took it, and then its blobs.
                    let removal = fs::remove_file(shelf.path(Sort::Record, key));
                    if !matches!(if_present(removal), Ok(None)) {
                        condemn(Sort::Record, key, format!("has lost its blob {lost:.12}"));
                    }
                }
            },
            Found::Damaged => condemn(Sort::Record, key, "does not match its checksum".into()),
            Found::Absent => {}
        }
    }
    (verified.records, verified.blobs) = (records, sound.len() as u64);

    // A read-only store refuses the lock, and has no use for its index.
    if let Ok(gate) = Lock::take(&shelf.gate()) {
        run::sweep(shelf, &gate)?;
        let index = Index::lock(shelf)?;
        if index.was_damaged {
            let (file, problem) = (index::FOLDER.into(), "does not match its seal".into());
            verified.damaged.push(Damage { file, problem, mended: true });
        }
        // On a full disk this waits for a later run, and what was found must still be told.
        let _ = index.catch_up();
    }
    Ok(verified)
}

//! The store's index, a sled database. It says when each record was last used and how often, and
//! how large the store is. The history of runs has an index of its own.
//!
//! The index only guides garbage collection and statistics, so it is discarded and rebuilt whenever
//! it may be damaged. Opening sled takes longer than a whole small run. Each run therefore leaves a
//! journal in a folder, and the index merges several journals at a time.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::files::{children, if_present, is_random_suffix, with_parent};
use crate::layout::{FileKind, StoreLayout};
use crate::lock::Lock;
use crate::{Digest, journal};

pub(crate) const FOLDER: &str = "index.sled";
const CHECKSUM: &str = "index.seal";
const LOCK: &str = "index.lock";
const SIZE_KEY: &[u8] = b"size";
const JOURNAL_PREFIX: &str = "added-";
const MOST_JOURNALS_WAITING: usize = 32;

/// When a record was last used, and how often.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RecordUse {
    pub last: SystemTime,
    /// The number of runs that found the record instead of doing the work.
    pub hits: u64,
}

/// Leaves a run's journal for the index to merge. The file's name says how many bytes the run
/// added.
pub(crate) fn submit_journal(layout: &StoreLayout, entries: &[u8]) -> io::Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let folder = layout.journals();
    let prefix = format!("{JOURNAL_PREFIX}{}-", journal::added(entries));
    // Without the lock, another process could merge the journal while it is half written.
    let _lock = Lock::take(&layout.0.join(LOCK))?;
    let create =
        || tempfile::Builder::new().prefix(&prefix).disable_cleanup(true).tempfile_in(&folder);
    let mut file = with_parent(&folder.join(&prefix), create)?;
    file.write_all(entries)?;
    // The file system's own clock is too coarse to order runs that follow each other closely.
    file.as_file().set_modified(SystemTime::now())
}

/// The journals that wait to be merged, each with the bytes that its run added. Any other file in
/// their folder is left out, since it may be the user's.
fn waiting_journals(layout: &StoreLayout) -> HashMap<PathBuf, u64> {
    let with_size = |path: PathBuf| {
        let name = path.file_name()?.to_str()?;
        let (added, suffix) = name.strip_prefix(JOURNAL_PREFIX)?.split_once('-')?;
        let added = added.parse().ok()?;
        (is_random_suffix(suffix) && journal::could_be_at(&path)).then_some((path, added))
    };
    children(&layout.journals(), JOURNAL_PREFIX).into_iter().filter_map(with_size).collect()
}

/// Whether the index needs an update: it is missing, many journals are waiting, or the waiting
/// journals add more than `slack` bytes.
pub(crate) fn is_due(layout: &StoreLayout, slack: u64) -> bool {
    let waiting = waiting_journals(layout);
    waiting.len() >= MOST_JOURNALS_WAITING
        || waiting.into_values().fold(0, u64::saturating_add) > slack
        || !layout.0.join(CHECKSUM).exists()
}

/// The index, locked against other processes.
pub(crate) struct Index<'a> {
    layout: &'a StoreLayout,
    /// Whether the index did not match its checksum, and was discarded.
    pub was_damaged: bool,
    _lock: Lock,
}

impl<'a> Index<'a> {
    pub fn lock(layout: &'a StoreLayout) -> Result<Self> {
        let lock = Lock::take(&layout.0.join(LOCK))?;
        let mut index = Self { layout, was_damaged: false, _lock: lock };
        // sled notices some damage late or never. It is therefore opened only if its files still
        // have the checksum that was taken when it was last closed.
        let checksum = if_present(fs::read(layout.0.join(CHECKSUM)))?;
        if checksum.is_none() || checksum != index.checksum().ok() {
            index.was_damaged = checksum.is_some();
            index.discard()?;
        }
        Ok(index)
    }

    /// Merges the waiting journals. Returns an estimate of the store's size that may be too high.
    pub fn update(&self) -> Result<u64> {
        self.with_database(|database| self.merge_journals(database))
    }

    /// The last use and the hits of every record that the index knows.
    pub fn usage(&self) -> Result<HashMap<Digest, RecordUse>> {
        self.with_database(|database| {
            self.merge_journals(database)?;
            let mut all = HashMap::new();
            for pair in database.iter() {
                let (key, usage) = pair?;
                if let Ok(key) = key.as_ref().try_into() {
                    all.insert(Digest::from_bytes(key), postcard::from_bytes(&usage)?);
                }
            }
            Ok(all)
        })
    }

    /// Replaces the database by a new one with these contents. Nothing else makes sled's files
    /// shrink.
    pub fn replace(&self, usage: &HashMap<Digest, RecordUse>, size: u64) -> Result<()> {
        self.discard()?;
        self.with_database(|database| {
            for (key, usage) in usage {
                database.insert(key.as_bytes(), postcard::to_stdvec(usage)?)?;
            }
            database.insert(SIZE_KEY, postcard::to_stdvec(&size)?)?;
            Ok(())
        })
    }

    /// Replaces the value under a key by what `change` makes of it.
    pub fn change(
        &self,
        key: Digest,
        change: impl FnOnce(Option<&[u8]>) -> Result<Vec<u8>>,
    ) -> Result<()> {
        self.with_database(|database| {
            let before = database.get(key.as_bytes())?;
            let after = change(before.as_deref())?;
            if before.as_deref() != Some(&after) {
                database.insert(key.as_bytes(), after)?;
            }
            Ok(())
        })
    }

    fn merge_journals(&self, database: &sled::Db) -> Result<u64> {
        let waiting = waiting_journals(self.layout);
        let mut added = 0u64;
        let mut changed = HashMap::new();
        for path in waiting.keys() {
            let (entries, ended) = (fs::read(path)?, fs::metadata(path)?.modified()?);
            added = added.saturating_add(journal::added(&entries));
            for entry in journal::uses(&entries).filter(|entry| entry.kind == FileKind::Record) {
                let usage =
                    changed.entry(entry.digest).or_insert(RecordUse { last: ended, hits: 0 });
                usage.last = usage.last.max(ended);
                usage.hits += u64::from(entry.added == 0);
            }
        }
        for (key, mut usage) in changed {
            if let Some(earlier) = database.get(key.as_bytes())? {
                usage.hits += postcard::from_bytes::<RecordUse>(&earlier)?.hits;
            }
            database.insert(key.as_bytes(), postcard::to_stdvec(&usage)?)?;
        }
        let size = match database.get(SIZE_KEY)? {
            Some(size) => added.saturating_add(postcard::from_bytes(&size)?),
            None => {
                let files =
                    self.layout.list(FileKind::Record).chain(self.layout.list(FileKind::Blob));
                files.map(|file| file.size).sum()
            }
        };
        database.insert(SIZE_KEY, postcard::to_stdvec(&size)?)?;
        waiting.keys().try_for_each(fs::remove_file)?;
        Ok(size)
    }

    /// Opens sled for one batch of work. The checksum is written only if the database closes
    /// cleanly.
    fn with_database<T>(&self, work: impl FnOnce(&sled::Db) -> Result<T>) -> Result<T> {
        if_present(fs::remove_file(self.layout.0.join(CHECKSUM)))?;
        let folder = self.layout.0.join(FOLDER);
        let config = sled::Config::new().cache_capacity(64 << 20).flush_every_ms(None);
        let database = config.segment_size(64 << 10).path(&folder).open()?;
        let outcome = work(&database)?;
        database.flush()?;
        drop(database);
        // sled's own lock ends when its background threads have finished writing.
        drop(Lock::take(&folder.join("db"))?);
        let pending = self.layout.0.join(format!("{CHECKSUM}.new"));
        fs::write(&pending, self.checksum()?)?;
        fs::rename(pending, self.layout.0.join(CHECKSUM))?;
        Ok(outcome)
    }

    /// A digest of all of sled's files.
    fn checksum(&self) -> Result<Vec<u8>> {
        let mut files = Vec::new();
        for entry in WalkDir::new(self.layout.0.join(FOLDER)).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                files.push(Digest::of_file(entry.path())?);
            }
        }
        Ok(Digest::of_value(&files).as_bytes().to_vec())
    }

    fn discard(&self) -> io::Result<()> {
        if_present(fs::remove_file(self.layout.0.join(CHECKSUM)))?;
        if_present(fs::remove_dir_all(self.layout.0.join(FOLDER))).map(drop)
    }
}

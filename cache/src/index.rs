//! The index in sled: when each record was last used, how often, and the size of the store.
//!
//! It only steers collection and statistics, so it is thrown away and rebuilt at any doubt. Opening
//! sled costs more than a small run does in all, so runs hand in journals, which are taken in
//! several at a time.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::lock::Lock;
use crate::shelf::{Shelf, Sort, children, if_present, with_parent};
use crate::{Digest, journal};

pub(crate) const FOLDER: &str = "index.sled";
const SEAL: &str = "index.seal";
const LOCK: &str = "index.lock";
const SIZE_KEY: &[u8] = b"size";
const JOURNAL_PREFIX: &str = "added-";
const MOST_JOURNALS_WAITING: usize = 32;

/// What is known of a record's use.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub last: SystemTime,
    /// The number of runs that it saved work.
    pub hits: u64,
}

/// Leaves a journal for the index. Its name says how many bytes its run added.
pub(crate) fn hand_in(shelf: &Shelf, entries: &[u8]) -> io::Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let folder = shelf.journals();
    let prefix = format!("{JOURNAL_PREFIX}{}-", journal::added(entries));
    // Under the lock, or it could be taken in half written.
    let _lock = Lock::take(&shelf.0.join(LOCK))?;
    let create =
        || tempfile::Builder::new().prefix(&prefix).disable_cleanup(true).tempfile_in(&folder);
    let mut file = with_parent(&folder.join(&prefix), create)?;
    file.write_all(entries)?;
    // The file system's own clock is too coarse to order runs that follow each other closely.
    file.as_file().set_modified(SystemTime::now())
}

/// Whether the index is missing, or lags by many runs or by more than `slack` bytes.
pub(crate) fn is_due(shelf: &Shelf, slack: u64) -> bool {
    let waiting = children(&shelf.journals(), JOURNAL_PREFIX);
    let added = |path: &PathBuf| path.file_name()?.to_str()?.split('-').nth(1)?.parse().ok();
    waiting.len() >= MOST_JOURNALS_WAITING
        || waiting.iter().filter_map(added).fold(0, u64::saturating_add) > slack
        || !shelf.0.join(SEAL).exists()
}

/// The index, locked against other processes.
pub(crate) struct Index<'a> {
    shelf: &'a Shelf,
    /// Whether it did not match its seal, and was discarded.
    pub was_damaged: bool,
    _lock: Lock,
}

impl<'a> Index<'a> {
    pub fn lock(shelf: &'a Shelf) -> Result<Self> {
        let lock = Lock::take(&shelf.0.join(LOCK))?;
        let mut index = Self { shelf, was_damaged: false, _lock: lock };
        // sled notices some damage late or never, so it is given only what it left behind.
        let seal = if_present(fs::read(shelf.0.join(SEAL)))?;
        if seal.is_none() || seal != index.seal().ok() {
            index.was_damaged = seal.is_some();
            index.discard()?;
        }
        Ok(index)
    }

    /// Takes in the waiting journals, and gives an estimate of the store's size that errs upwards.
    pub fn catch_up(&self) -> Result<u64> {
        self.with_database(|database| self.take_in_journals(database))
    }

    /// The usage of every record that the index knows.
    pub fn usage(&self) -> Result<HashMap<Digest, Usage>> {
        self.with_database(|database| {
            self.take_in_journals(database)?;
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

    /// Starts afresh with these contents, which is the only way to make sled's files shrink.
    pub fn replace(&self, usage: &HashMap<Digest, Usage>, size: u64) -> Result<()> {
        self.discard()?;
        self.with_database(|database| {
            for (key, usage) in usage {
                database.insert(key.as_bytes(), postcard::to_stdvec(usage)?)?;
            }
            database.insert(SIZE_KEY, postcard::to_stdvec(&size)?)?;
            Ok(())
        })
    }

    fn take_in_journals(&self, database: &sled::Db) -> Result<u64> {
        let waiting = children(&self.shelf.journals(), JOURNAL_PREFIX);
        let mut added = 0u64;
        let mut changed = HashMap::new();
        for path in &waiting {
            let (entries, ended) = (fs::read(path)?, fs::metadata(path)?.modified()?);
            added = added.saturating_add(journal::added(&entries));
            for entry in journal::uses(&entries).filter(|entry| entry.sort == Sort::Record) {
                let usage = changed.entry(entry.digest).or_insert(Usage { last: ended, hits: 0 });
                usage.last = usage.last.max(ended);
                usage.hits += u64::from(entry.added == 0);
            }
        }
        for (key, mut usage) in changed {
            if let Some(earlier) = database.get(key.as_bytes())? {
                usage.hits += postcard::from_bytes::<Usage>(&earlier)?.hits;
            }
            database.insert(key.as_bytes(), postcard::to_stdvec(&usage)?)?;
        }
        let size = match database.get(SIZE_KEY)? {
            Some(size) => added.saturating_add(postcard::from_bytes(&size)?),
            None => {
                let files = self.shelf.list(Sort::Record).chain(self.shelf.list(Sort::Blob));
                files.map(|file| file.size).sum()
            }
        };
        database.insert(SIZE_KEY, postcard::to_stdvec(&size)?)?;
        waiting.iter().try_for_each(fs::remove_file)?;
        Ok(size)
    }

    /// Opens sled for one batch of work. Only an orderly end leaves a seal.
    fn with_database<T>(&self, work: impl FnOnce(&sled::Db) -> Result<T>) -> Result<T> {
        if_present(fs::remove_file(self.shelf.0.join(SEAL)))?;
        let folder = self.shelf.0.join(FOLDER);
        let config = sled::Config::new().cache_capacity(64 << 20).flush_every_ms(None);
        let database = config.segment_size(64 << 10).path(&folder).open()?;
        let outcome = work(&database)?;
        database.flush()?;
        drop(database);
        // sled's own lock ends when its background threads have finished writing.
        drop(Lock::take(&folder.join("db"))?);
        let aside = self.shelf.0.join(format!("{SEAL}.new"));
        fs::write(&aside, self.seal()?)?;
        fs::rename(aside, self.shelf.0.join(SEAL))?;
        Ok(outcome)
    }

    /// A digest of all of sled's files.
    fn seal(&self) -> Result<Vec<u8>> {
        let mut files = Vec::new();
        for entry in WalkDir::new(self.shelf.0.join(FOLDER)).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                files.push(Digest::of_file(entry.path())?);
            }
        }
        Ok(Digest::of_value(&files).as_bytes().to_vec())
    }

    fn discard(&self) -> io::Result<()> {
        if_present(fs::remove_file(self.shelf.0.join(SEAL)))?;
        if_present(fs::remove_dir_all(self.shelf.0.join(FOLDER))).map(drop)
    }
}

//! The history of runs, with the files that each one was made from. Unlike the rest of a store it
//! cannot be computed again, so only an explicit request removes any of it.
//!
//! Each series is a folder with one record for each run, named by its time and its id. The files are
//! blobs. An index spares a reader the work of reading a long series, and may be lost at any time.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::{children, with_parent};
use crate::index::Index;
use crate::layout::{FileKind, Found, StoreLayout};
use crate::lock::Lock;
use crate::{Digest, Record};

pub(crate) const FOLDER: &str = "run-history";
/// The start of a series' folder name, and that of a file which is being written.
const SERIES: &str = "series-";
const PENDING: &str = "pending-";
/// Reading this many runs takes less time than opening the index.
const FEW_RUNS: usize = 100;

/// The history in one store.
pub struct RunHistory(StoreLayout);

/// The runs of one thing, such as a project's target.
pub struct Series {
    layout: StoreLayout,
    key: Digest,
    /// The names of the runs' records, oldest first.
    names: Vec<String>,
}

/// An amount of history.
#[derive(Default, Serialize)]
pub struct HistorySize {
    /// The number of runs.
    pub runs: usize,
    /// The size of their records, and of the files that no other run has.
    pub bytes: u64,
}

impl RunHistory {
    pub(crate) fn of_store(layout: &StoreLayout) -> Self {
        Self(StoreLayout(layout.0.join(FOLDER)))
    }

    /// Lists the runs of a series, which is empty if it is new.
    pub fn series(&self, key: Digest) -> Series {
        let mut series = Series { layout: self.0.clone(), key, names: Vec::new() };
        let entries = fs::read_dir(series.folder()).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        series.names.extend(names.filter(|name| time_of(name).is_some()));
        series.names.sort_unstable();
        series
    }

    /// The size of the whole history.
    pub fn size(&self) -> HistorySize {
        let runs = Vec::from_iter(self.all_series().flat_map(|series| series.paths()));
        let files = self.0.list(FileKind::Blob).map(|file| file.size);
        HistorySize {
            runs: runs.len(),
            bytes: runs.iter().map(|path| size_of(path)).chain(files).sum(),
        }
    }

    /// Removes the runs that are older than `time`, and the files that only they have.
    pub fn drop_before(&self, time: SystemTime) -> Result<HistorySize> {
        let (_lock, before) = (lock(&self.0)?, self.size());
        let (limit, mut used) = (nanoseconds(time), HashSet::new());
        for series in self.all_series() {
            for (position, path) in series.paths().into_iter().enumerate() {
                match time_of(&series.names[position]) < Some(limit) {
                    true => fs::remove_file(path)?,
                    false => used.extend(
                        series.record(position).into_iter().flat_map(|record| record.blobs),
                    ),
                }
            }
        }
        let unused = self.0.list(FileKind::Blob).filter(|file| !used.contains(&file.digest));
        let unused = unused.map(|file| self.0.path(FileKind::Blob, file.digest));
        Vec::from_iter(unused.chain(children(&self.0.0, PENDING)))
            .iter()
            .try_for_each(fs::remove_file)?;
        let after = self.size();
        Ok(HistorySize { runs: before.runs - after.runs, bytes: before.bytes - after.bytes })
    }

    fn all_series(&self) -> impl Iterator<Item = Series> {
        let key =
            |folder: PathBuf| folder.file_name()?.to_str()?.strip_prefix(SERIES)?.parse().ok();
        children(&self.0.0, SERIES).into_iter().filter_map(key).map(|key| self.series(key))
    }
}

impl Series {
    /// The ids of the runs, oldest first.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator {
        self.names.iter().map(|name| name.split_once('-').unwrap_or_default().1)
    }

    /// The run at a position, unless it is damaged.
    pub fn read(&self, position: usize) -> Option<Vec<u8>> {
        self.record(position).map(|record| record.payload)
    }

    /// A file that some run was made from, if it is intact.
    pub fn file(&self, digest: Digest) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        matches!(self.layout.blob(digest, &mut bytes), Ok(Found::Intact(()))).then_some(bytes)
    }

    /// Adds a run. `describe` gives it, and first passes each of its files to the function that it gets.
    /// A run appears whole or not at all.
    pub fn add(
        &mut self,
        describe: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<Digest>) -> Result<Vec<u8>>,
    ) -> Result<()> {
        let (_lock, mut blobs) = (lock(&self.layout)?, Vec::new());
        let payload = describe(&mut |bytes| {
            let digest = Digest::of(bytes);
            if self.file(digest).is_none() {
                self.write(&self.layout.path(FileKind::Blob, digest), bytes)?;
            }
            blobs.push(digest);
            Ok(digest)
        })?;
        // The order of the runs must hold even if the clock is set back.
        let after_last =
            self.names.last().and_then(|name| time_of(name)).map_or(0, |time| time + 1);
        let time = nanoseconds(SystemTime::now()).max(after_last);
        let name = format!("{time:020}-{:.10}", Digest::of_value(&(time, Digest::of(&payload))));
        let record = Record { kind: "history".into(), payload, blobs };
        self.write(&self.folder().join(&name), &record.encode(self.key))?;
        self.names.push(name);
        Ok(())
    }

    /// Folds every run, oldest first, into a small value, which the index keeps under the name `what`.
    /// Only the runs that have come since the last call are then read.
    pub fn fold<T: Default + Serialize + DeserializeOwned>(
        &self,
        what: &str,
        add: impl Fn(&mut T, usize),
    ) -> T {
        let go_on = |(start, mut value): (usize, T)| {
            (start..self.names.len()).for_each(|position| add(&mut value, position));
            value
        };
        let seal = |count: usize| self.names.get(..count).map(|names| Digest::of(names.concat()));
        let mut folded = None;
        if self.names.len() > FEW_RUNS
            && let Ok(index) = Index::lock(&self.layout)
        {
            let _ = index.change(Digest::of_value(&(self.key, what)), |stored| {
                let stored = stored.and_then(|bytes| {
                    postcard::from_bytes::<(usize, Option<Digest>, T)>(bytes).ok()
                });
                let valid = stored.filter(|(count, sealed, _)| seal(*count) == *sealed);
                let value = folded.insert(go_on(
                    valid.map(|(count, _, value)| (count, value)).unwrap_or_default(),
                ));
                Ok(postcard::to_stdvec(&(self.names.len(), seal(self.names.len()), value))?)
            });
        }
        folded.unwrap_or_else(|| go_on(Default::default()))
    }

    fn folder(&self) -> PathBuf {
        self.layout.0.join(format!("{SERIES}{}", self.key))
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.names.iter().map(|name| self.folder().join(name)).collect()
    }

    fn record(&self, position: usize) -> Option<Record> {
        Record::decode(self.key, &fs::read(self.folder().join(self.names.get(position)?)).ok()?)
    }

    /// Only the owner may read the file, as its original may be private.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = tempfile::Builder::new().prefix(PENDING).tempfile_in(&self.layout.0)?;
        file.write_all(bytes)?;
        with_parent(path, || fs::rename(file.path(), path))
    }
}

fn lock(layout: &StoreLayout) -> io::Result<Lock> {
    Lock::take(&layout.collection_lock())
}

fn nanoseconds(time: SystemTime) -> u128 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos()
}

fn time_of(name: &str) -> Option<u128> {
    name.split_once('-')?.0.parse().ok()
}

fn size_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(series: &Series) -> (u64, usize) {
        let reads = std::cell::Cell::new(0);
        let add = |sum: &mut u64, position| {
            reads.set(reads.get() + 1);
            *sum += u64::from(series.read(position).unwrap()[0]);
        };
        (series.fold("sum", add), reads.get())
    }

    #[test]
    fn the_index_saves_reading_and_is_never_the_truth() {
        let folder = tempfile::tempdir().unwrap();
        let history = RunHistory::of_store(&StoreLayout(folder.path().into()));
        let mut series = history.series(Digest::of("a"));
        let add = |series: &mut Series, number: u8| {
            series.add(|keep| keep(&[number]).map(|_| vec![number])).unwrap()
        };
        (0..150).for_each(|_| add(&mut series, 1));
        let middle = SystemTime::now();
        (0..150).for_each(|_| add(&mut series, 2));
        assert_eq!([sum(&series), sum(&series)], [(450, 300), (450, 0)]);
        add(&mut series, 3);
        assert_eq!(sum(&series), (453, 1));
        fs::write(history.0.0.join("index.sled/db"), "damaged").unwrap();
        assert_eq!(sum(&series), (453, 301));

        assert_eq!(history.drop_before(middle).unwrap().runs, 150);
        let series = history.series(Digest::of("a"));
        assert_eq!(sum(&series), (303, 151));
        assert_eq!([1, 2].map(|number| series.file(Digest::of([number]))), [None, Some(vec![2])]);
    }
}

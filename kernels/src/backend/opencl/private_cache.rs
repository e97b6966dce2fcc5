//! Tells what a build has added to a driver's own cache.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use walkdir::{DirEntry, WalkDir};

/// A variable that names the folder of the drivers' caches. It is set only in a process that shares
/// those caches with no other.
pub(super) const PRIVATE_CACHES: &str = "GRAPHRUN_PRIVATE_DRIVER_CACHES";

/// The state of a driver's cache before a build.
pub(super) struct PrivateCache {
    folder: PathBuf,
    depths: RangeInclusive<usize>,
    before: HashSet<PathBuf>,
}

impl PrivateCache {
    /// Notes the entries at these depths. Returns `None` if other processes may write to the cache
    /// too.
    pub fn before_build(driver: &str, depths: RangeInclusive<usize>) -> Option<Self> {
        Some(Self::at(PathBuf::from(std::env::var_os(PRIVATE_CACHES)?).join(driver), depths))
    }

    fn at(folder: PathBuf, depths: RangeInclusive<usize>) -> Self {
        let mut cache = Self { folder, depths, before: HashSet::new() };
        cache.before = cache.added().map(DirEntry::into_path).collect();
        cache
    }

    pub fn added(&self) -> impl Iterator<Item = DirEntry> {
        let walk = WalkDir::new(&self.folder)
            .min_depth(*self.depths.start())
            .max_depth(*self.depths.end());
        walk.into_iter().flatten().filter(|entry| !self.before.contains(entry.path()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_entries_at_the_watched_depths_are_added() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(folder.path().join("a/old")).unwrap();
        let caches = [2..=2, 1..=usize::MAX].map(|at| PrivateCache::at(folder.path().into(), at));
        std::fs::create_dir_all(folder.path().join("a/new/deep")).unwrap();
        let [shallow, all] =
            caches.map(|cache| Vec::from_iter(cache.added().map(|e| e.file_name().to_owned())));
        assert_eq!(shallow, ["new"]);
        assert_eq!(all, ["new", "deep"]);
    }
}

//! Tells the files that graphrun published from the user's, and takes away only its own.
//!
//! A file is graphrun's if the project's log says that graphrun gave it its content. Any other file is
//! at most moved, never deleted or overwritten. If the log has been deleted, or the folder replaced as
//! by a checkout, the target's entry is rebuilt from what the folder says about itself.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Content, FactId, Facts, Memo, Snapshot, Subject};
use rustix::fs::XattrFlags;
use walkdir::WalkDir;

use super::saved;
use crate::input::paths::{confined, published_path, results_of};
use crate::input::{name_to_text, on_disk};
use crate::recipe::{Listing, Progress};
use crate::results::provenance::{self, Provenance};

/// The extended attribute that marks a published file. It holds two digests: one of the file's name,
/// so that a copy under another name is the user's, and one of its content.
const MARK: &str = "user.graphrun";

/// Returns the files that a memo says were published.
pub fn listing(memo: &Memo, facts: &Facts) -> Listing {
    let folder = results_of(&memo.name);
    let entry = |id: FactId| match facts.get(id) {
        (Subject::File(path), content) => {
            Some((name_to_text(path.strip_prefix(&folder).ok()?), content?))
        }
        _ => None,
    };
    memo.outputs.iter().filter_map(entry).collect()
}

/// The files in a target's folder that could pass for its results.
pub struct EarlierFiles<'a> {
    /// The file that defines the target.
    origin: &'a str,
    pub target: &'a str,
    /// Each name, with the digests of the content that graphrun is known to have given it.
    files: BTreeMap<String, Vec<[u8; 32]>>,
}

impl<'a> EarlierFiles<'a> {
    pub fn find(origin: &'a str, target: &'a str, snapshot: &Snapshot) -> Self {
        let (mut earlier, memo) =
            (Self { origin, target, files: BTreeMap::new() }, snapshot.memos.get(target));
        let logged = memo.as_ref().map(|memo| listing(memo, &snapshot.facts)).unwrap_or_default();
        earlier.include(&logged);
        let is_there = |(name, content): (&String, &Content)| {
            snapshot
                .facts
                .observe(Subject::File(published_path(target, name)))
                .is_ok_and(|(_, now)| now == Some(*content))
        };
        if (logged.is_empty() || !logged.iter().all(is_there)) && results_of(target).exists() {
            earlier.recover();
        }
        earlier
    }

    /// Adds the files that have graphrun's mark, and those that the provenance lists.
    fn recover(&mut self) {
        let (folder, target) = (results_of(self.target), self.target);
        for entry in WalkDir::new(&folder).min_depth(1).into_iter().flatten() {
            let name = name_to_text(entry.path().strip_prefix(&folder).unwrap_or(entry.path()));
            let mut mark = [[0; 32]; 2];
            let _ = rustix::fs::lgetxattr(entry.path(), MARK, mark.as_flattened_mut());
            if mark[0] == self.name_digest(&name) {
                self.add(&name, mark[1]);
            }
        }
        if let Some(recorded) =
            Provenance::read(&folder).ok().filter(|found| found.target == target)
        {
            self.expect(recorded.measurements.into_iter().chain([provenance::FILE.into()]));
            for (name, digest) in &recorded.outputs {
                self.add(name, *digest.as_bytes());
            }
        }
    }

    fn name_digest(&self, name: &str) -> [u8; 32] {
        *Digest::of_value(&(self.origin, self.target, name)).as_bytes()
    }

    /// Marks a file as having been published with this content. On a file system without extended
    /// attributes the file stays unmarked, which only makes graphrun keep more.
    pub fn mark(&self, name: &str, content: Digest) {
        let mark = [self.name_digest(name), *content.as_bytes()].concat();
        let path = published_path(self.target, name);
        let _ = rustix::fs::lsetxattr(path, MARK, &mark, XattrFlags::empty());
    }

    fn add(&mut self, name: &str, digest: [u8; 32]) {
        self.files.entry(name.into()).or_default().push(digest);
    }

    /// Counts these files as graphrun's.
    pub fn include(&mut self, listing: &Listing) {
        listing.iter().for_each(|(name, content)| self.add(name, *content.digest.as_bytes()));
    }

    /// Adds names that would pass for results, whoever wrote the files.
    pub fn expect(&mut self, names: impl IntoIterator<Item = String>) {
        names.into_iter().for_each(|name| _ = self.files.entry(name).or_default());
    }

    /// Returns the names under which there is something in the target's folder.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.files.keys().map(String::as_str).filter(|&name| {
            confined(name).as_deref() == Some(name)
                && published_path(self.target, name).symlink_metadata().is_ok()
        })
    }

    /// Whether the file has content that graphrun gave it.
    fn is_unedited(&self, name: &str) -> bool {
        let path = published_path(self.target, name);
        self.files.get(name).is_some_and(|known| {
            path.is_file() && Digest::of_file(&path).is_ok_and(|now| known.contains(now.as_bytes()))
        })
    }

    /// Takes away every file that could pass for a result.
    pub fn withdraw_all(&self, progress: &Progress) {
        // The provenance goes first, so that a folder that has one is complete, and a folder goes
        // after the files in it.
        let mut names = Vec::from_iter(self.names().rev());
        names.sort_by_key(|name| *name != provenance::FILE);
        names.into_iter().for_each(|name| self.withdraw(name, progress));
    }

    /// Removes a file that is no longer a result, or saves it if it may hold the user's work.
    pub fn withdraw(&self, name: &str, progress: &Progress) {
        if !self.remove_if_unedited(name)
            && let Err(error) = self.save(name, progress)
        {
            progress.warn(format!("{error:#}; it is not a current result"));
        }
    }

    /// Returns whether the file was graphrun's.
    pub fn remove_if_unedited(&self, name: &str) -> bool {
        let is_unedited = self.is_unedited(name);
        if is_unedited && fs::remove_file(published_path(self.target, name)).is_ok() {
            self.remove_emptied_folders(name);
        }
        is_unedited
    }

    /// Before a new file takes this name, saves a file that may hold the user's work.
    pub fn save_if_edited(&self, name: &str, progress: &Progress) -> Result<()> {
        let found = published_path(self.target, name).symlink_metadata();
        match found.is_ok_and(|found| !found.is_dir()) && !self.is_unedited(name) {
            true => self.save(name, progress),
            false => Ok(()),
        }
    }

    fn save(&self, name: &str, progress: &Progress) -> Result<()> {
        saved::save(&results_of(self.target), self.target, &on_disk(name), progress)?;
        self.remove_emptied_folders(name);
        Ok(())
    }

    fn remove_emptied_folders(&self, name: &str) {
        let (folder, path) = (results_of(self.target), published_path(self.target, name));
        let mut parents = path.ancestors().skip(1).take_while(|parent| parent.starts_with(&folder));
        let _ = parents.try_for_each(fs::remove_dir);
    }
}

//! Tells the files that graphrun published from the user's, and takes away only its own.
//!
//! A file is graphrun's if the snapshot, the provenance or the file's own mark gives the digest that
//! it has now. Any other file is at most moved, never deleted or overwritten.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use graphrun_cache::Digest;
use rustix::fs::XattrFlags;
use walkdir::WalkDir;

use super::saved;
use crate::input::file_names::{name_to_text, on_disk};
use crate::input::paths::{confined, published_path, results_of};
use crate::recipe::files::Listing;
use crate::recipe::progress::Progress;
use crate::results::provenance::{self, Provenance};

/// The extended attribute that marks a published file. It outlasts the loss of `.graphrun/`.
const MARK: &str = "user.graphrun";

/// Names one published file. A copy of the file under another name does not match its mark.
#[derive(Clone, Copy)]
pub struct PublishedName<'a> {
    /// The file that defines the target.
    pub origin: &'a str,
    pub target: &'a str,
    pub name: &'a str,
}

impl PublishedName<'_> {
    /// Marks the file at `path` as having been published with this content. On a file system
    /// without extended attributes the file stays unmarked, which only makes graphrun keep more.
    pub fn mark(self, path: &Path, content: Digest) {
        let mark = [*self.digest().as_bytes(), *content.as_bytes()].concat();
        let _ = rustix::fs::lsetxattr(path, MARK, &mark, XattrFlags::empty());
    }

    /// Returns the bytes of the digest that the file had when it was published under this name.
    fn marked_content(self, path: &Path) -> Option<[u8; 32]> {
        let mut mark = [0; 64];
        rustix::fs::lgetxattr(path, MARK, &mut mark[..]).ok()?;
        mark.strip_prefix(self.digest().as_bytes())?.try_into().ok()
    }

    fn digest(self) -> Digest {
        Digest::of_value(&(self.origin, self.target, self.name))
    }
}

/// The files in a target's folder that could pass for its results.
pub struct EarlierFiles<'a> {
    target: &'a str,
    /// Each name, with the digests of the content that graphrun is known to have given it.
    files: BTreeMap<String, Vec<[u8; 32]>>,
}

impl<'a> EarlierFiles<'a> {
    /// `remembered` is what the snapshot says that the target published, if it knows the target.
    pub fn find(origin: &str, target: &'a str, remembered: Option<Listing>) -> Self {
        let (mut earlier, folder) = (Self { target, files: BTreeMap::new() }, results_of(target));
        if let Some(recorded) =
            Provenance::read(&folder).ok().filter(|recorded| recorded.target == target)
        {
            earlier.expect(recorded.measurements.into_iter().chain([provenance::FILE.into()]));
            recorded
                .outputs
                .into_iter()
                .for_each(|(name, digest)| earlier.add(name, *digest.as_bytes()));
        }
        for entry in WalkDir::new(&folder).min_depth(1).into_iter().flatten() {
            let name = name_to_text(entry.path().strip_prefix(&folder).unwrap_or(entry.path()));
            let marked = PublishedName { origin, target, name: &name }.marked_content(entry.path());
            marked.into_iter().for_each(|digest| earlier.add(name.clone(), digest));
        }
        remembered.iter().for_each(|listing| earlier.include(listing));
        earlier.files.retain(|name, _| confined(name).as_ref() == Some(name));
        earlier
    }

    fn add(&mut self, name: String, digest: [u8; 32]) {
        self.files.entry(name).or_default().push(digest);
    }

    /// Counts these files as graphrun's.
    pub fn include(&mut self, listing: &Listing) {
        listing
            .iter()
            .for_each(|(name, content)| self.add(name.clone(), *content.digest.as_bytes()));
    }

    /// Adds names that would pass for results, whoever wrote the files.
    pub fn expect(&mut self, names: impl IntoIterator<Item = String>) {
        for name in names {
            self.files.entry(name).or_default();
        }
    }

    /// Returns the names under which there is something on disk.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let exists = |name: &&str| published_path(self.target, name).symlink_metadata().is_ok();
        self.files.keys().map(String::as_str).filter(exists)
    }

    /// Whether the file has content that graphrun gave it.
    pub fn is_unedited(&self, name: &str) -> bool {
        let known = self.files.get(name).filter(|known| !known.is_empty());
        let path = published_path(self.target, name);
        known.is_some_and(|known| {
            path.is_file() && Digest::of_file(&path).is_ok_and(|now| known.contains(now.as_bytes()))
        })
    }

    /// Takes away every file that could pass for a result.
    pub fn withdraw_all(&self, progress: &Progress) {
        // The provenance goes first, so that a folder that has one is complete, and a folder goes
        // after the files in it.
        let mut names = Vec::from_iter(self.names());
        names.reverse();
        names.sort_by_key(|name| *name != provenance::FILE);
        names.into_iter().for_each(|name| self.withdraw(name, progress));
    }

    /// Removes a file that is no longer a result, or saves it if it may hold the user's work.
    pub fn withdraw(&self, name: &str, progress: &Progress) {
        match self.is_unedited(name) {
            true => remove(self.target, name),
            false => self.save(name, progress).unwrap_or_else(|error| {
                progress.warn(format!("{error:#}; it is not a current result"));
            }),
        }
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
        saved::save(&published_path(self.target, name), self.target, &on_disk(name), progress)?;
        remove_emptied_folders(self.target, name);
        Ok(())
    }
}

/// Removes a published file, and the folders that this empties.
pub fn remove(target: &str, name: &str) {
    if fs::remove_file(published_path(target, name)).is_ok() {
        remove_emptied_folders(target, name);
    }
}

fn remove_emptied_folders(target: &str, name: &str) {
    let (folder, path) = (results_of(target), published_path(target, name));
    let mut parents = path.ancestors().skip(1).take_while(|parent| parent.starts_with(&folder));
    let _ = parents.try_for_each(fs::remove_dir);
}

//! Collects the files of an archive or a commit into a tree, which maps names to blobs.
//!
//! No name from an archive reaches the file system until the whole tree is checked. Links are
//! followed here, in memory, and become copies, so an archive cannot write through a link.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Content, Outcome};
use serde::{Deserialize, Serialize};

use crate::input::paths::MOST_LINKS;
use crate::recipe::Listing;

pub const MOST_ENTRIES: usize = 250_000;
pub const LONGEST_NAME: usize = 1024;

/// What a fetch yields.
#[derive(Serialize, Deserialize)]
pub enum Fetched {
    /// A single file. The manifest gives its name.
    File(Digest),
    Tree(Listing),
}

impl Outcome for Fetched {
    fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::File(digest) => vec![*digest],
            Self::Tree(tree) => tree.values().map(|content| content.digest).collect(),
        }
    }
}

#[derive(Clone)]
enum Entry {
    File(Content, u64),
    Link(String),
}

/// What to do about a symbolic link that leads out of the tree.
#[derive(Clone, Copy, PartialEq)]
pub enum OutwardLinks {
    Refuse,
    Omit,
}

/// Where a link leads.
enum Destination {
    Inside(String),
    Outside,
    Loop,
}

/// How much a tree may still grow.
#[derive(Clone, Copy)]
pub struct Allowance {
    limit: ByteSize,
    bytes: u64,
    entries: usize,
}

impl Allowance {
    pub fn new(limit: ByteSize) -> Self {
        Self { limit, bytes: limit.as_u64(), entries: 0 }
    }

    /// Accounts for one entry.
    pub fn spend(&mut self, size: u64) -> Result<()> {
        let limit = self.limit;
        self.bytes = (self.bytes.checked_sub(size)).with_context(|| too_large(limit))?;
        self.entries += 1;
        check_count(self.entries)
    }
}

pub fn check_count(entries: usize) -> Result<()> {
    ensure!(entries <= MOST_ENTRIES, "it has more than the limit of {MOST_ENTRIES} entries");
    Ok(())
}

pub fn too_large(limit: ByteSize) -> String {
    format!("it expands to more than its limit of {limit}; if you trust it, unpack it in a step")
}

/// Collects entries into a [`Listing`]. A later entry replaces an earlier one of its name, as in tar.
pub struct Builder<'a> {
    store: &'a Store,
    entries: BTreeMap<String, Entry>,
    allowance: Allowance,
}

impl<'a> Builder<'a> {
    pub fn new(store: &'a Store, limit: ByteSize) -> Self {
        Self { store, entries: BTreeMap::new(), allowance: Allowance::new(limit) }
    }

    pub fn file(&mut self, name: &str, mode: u32, size: u64, content: impl Read) -> Result<()> {
        let path = checked(name)?;
        self.allowance.spend(size)?;
        // Reading one more byte reveals an understated size, and lets the reader verify its
        // checksum.
        let mut content = content.take(size.saturating_add(1));
        let digest = self.store.put_stream(&mut content)?;
        let digest = digest.with_context(|| format!("cannot read {name:?}"))?;
        ensure!(content.limit() == 1, "{name:?} does not have the size that is stated for it");
        self.entries
            .insert(path, Entry::File(Content { digest, executable: mode & 0o100 != 0 }, size));
        Ok(())
    }

    pub fn symbolic_link(&mut self, name: &str, target: &str) -> Result<()> {
        self.allowance.spend(0)?;
        ensure!(
            target.len() <= LONGEST_NAME,
            "the link {name:?} is over {LONGEST_NAME} bytes long"
        );
        self.entries.insert(checked(name)?, Entry::Link(target.into()));
        Ok(())
    }

    pub fn hard_link(&mut self, name: &str, target: &str) -> Result<()> {
        self.allowance.spend(0)?;
        let entry = checked(target).ok().and_then(|target| self.entries.get(&target).cloned());
        let entry =
            entry.with_context(|| format!("the link {name:?} leads outside it, to {target:?}"))?;
        self.entries.insert(checked(name)?, entry);
        Ok(())
    }

    /// An entry that adds no file: a folder, a device or a pipe.
    pub fn other(&mut self, name: &str, size: u64) -> Result<()> {
        checked(name)?;
        self.allowance.spend(size)
    }

    pub fn finish(self, outward: OutwardLinks) -> Result<Listing> {
        for name in self.entries.keys() {
            ensure!(!name.is_empty(), "it has a file without a name");
            let mut folders = name.match_indices('/').map(|(end, _)| &name[..end]);
            if let Some(folder) = folders.find(|folder| self.entries.contains_key(*folder)) {
                bail!("{name:?} is inside {folder:?}, which is a link or a file");
            }
        }
        let allowance = Allowance::new(self.allowance.limit);
        let mut copier =
            Copier { entries: &self.entries, outward, allowance, tree: Listing::new() };
        copier.copy("", "", &mut Vec::new())?;
        Ok(copier.tree)
    }
}

/// Normalises a name, and refuses one that could leave the tree on any system.
fn checked(name: &str) -> Result<String> {
    ensure!(name.len() <= LONGEST_NAME, "a name in it is over {LONGEST_NAME} bytes long");
    let escapes = name.starts_with(['/', '\\']) || name.split(['/', '\\']).any(|part| part == "..");
    ensure!(!escapes, "{name:?} would land outside the target's folder");
    ensure!(!name.contains('\0'), "{name:?} is not a possible file name");
    Ok(name.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/"))
}

/// Whether copying a link ends. It does not if the link leads to a folder around itself, or if it
/// is met again while it is being copied.
fn has_finite_copy(link: &str, destination: &str, being_copied: &[&str]) -> bool {
    !Path::new(link).starts_with(destination)
        && !being_copied.contains(&link)
        && being_copied.len() < MOST_LINKS
}

/// Turns entries into a tree, with a copy for each link.
struct Copier<'a> {
    entries: &'a BTreeMap<String, Entry>,
    outward: OutwardLinks,
    allowance: Allowance,
    tree: Listing,
}

impl<'a> Copier<'a> {
    /// Copies the file or folder `from` to `to`. `links` are the links that are already being
    /// copied.
    fn copy(&mut self, from: &str, to: &str, links: &mut Vec<&'a str>) -> Result<()> {
        let folder = if from.is_empty() { String::new() } else { format!("{from}/") };
        let inside =
            self.entries.range(folder.clone()..).take_while(|(name, _)| name.starts_with(&folder));
        for (name, entry) in self.entries.get_key_value(from).into_iter().chain(inside) {
            let copy = checked(&format!("{to}{}", &name[from.len()..]))?;
            match entry {
                Entry::File(file, size) => {
                    self.allowance.spend(*size)?;
                    self.tree.insert(copy, *file);
                }
                Entry::Link(target) => {
                    self.allowance.spend(0)?;
                    match self.follow(name) {
                        Destination::Outside if self.outward == OutwardLinks::Refuse => {
                            bail!("the link {name:?} leads outside it, to {target:?}")
                        }
                        Destination::Inside(path) if has_finite_copy(name, &path, links) => {
                            links.push(name);
                            self.copy(&path, &copy, links)?;
                            links.pop();
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }

    /// Resolves a path as a file system would.
    fn follow(&self, path: &'a str) -> Destination {
        let mut ahead: Vec<_> = path.rsplit('/').collect();
        let mut reached = Vec::new();
        let mut followed = 0;
        while let Some(part) = ahead.pop() {
            match part {
                "" | "." => continue,
                ".." if reached.pop().is_none() => return Destination::Outside,
                ".." => continue,
                _ => reached.push(part),
            }
            if let Some(Entry::Link(target)) = self.entries.get(&reached.join("/")) {
                followed += 1;
                if target.starts_with('/') {
                    return Destination::Outside;
                } else if followed > MOST_LINKS {
                    return Destination::Loop;
                }
                reached.pop();
                ahead.extend(target.rsplit('/'));
            }
        }
        Destination::Inside(reached.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Builds from entries written `name` or `name -> target`, and gives `name=original` for each file.
    fn build(store: &Store, entries: &[impl AsRef<str>]) -> Result<Vec<String>> {
        let mut builder = Builder::new(store, ByteSize::kib(64));
        for entry in entries.iter().map(AsRef::as_ref) {
            match entry.split_once(" -> ") {
                Some((name, target)) => builder.symbolic_link(name, target)?,
                None => builder.file(entry, 0o644, entry.len() as u64, entry.as_bytes())?,
            }
        }
        let original = |file: Content| String::from_utf8(store.blob(file.digest).unwrap()).unwrap();
        let tree = builder.finish(OutwardLinks::Refuse)?;
        Ok(tree.into_iter().map(|(name, file)| format!("{name}={}", original(file))).collect())
    }

    fn with_store(test: impl FnOnce(&Store)) {
        let folder = tempfile::tempdir().unwrap();
        test(&Store::open(folder.path()).unwrap());
    }

    #[test]
    fn links_become_copies_and_endless_ones_are_left_out() {
        let entries = [
            "./v1/a",
            "v1/b -> a",
            "new -> v1",
            "c -> new/../new/b",
            "v1/up -> ..",
            "x -> x",
            "y -> gone",
        ];
        let copies = ["c", "new/a", "new/b", "v1/a", "v1/b"].map(|name| format!("{name}=./v1/a"));
        with_store(|store| assert_eq!(build(store, &entries).unwrap(), copies));
    }

    #[test]
    fn nothing_leads_outside() {
        let cases: [&[&str]; 7] = [
            &["../a"],
            &["a/../../b"],
            &["/a"],
            &["..\\a"],
            &["a -> /b"],
            &["d/up -> ..", "a -> d/up/.."],
            &["d -> e", "d/a"],
        ];
        with_store(|store| {
            cases.iter().for_each(|case| assert!(build(store, case).is_err(), "{case:?}"))
        });
    }

    #[test]
    fn copies_count_towards_the_limit() {
        let doubling =
            (1..30).flat_map(|n| ["a", "b"].map(|side| format!("{n}/{side} -> ../{}", n - 1)));
        let entries: Vec<_> = doubling.chain([format!("0/{}", "f".repeat(200))]).collect();
        with_store(|store| {
            assert!(build(store, &entries).unwrap_err().to_string().contains("limit"))
        });
    }

    #[test]
    fn random_entries_give_an_error_or_plain_names() {
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let mut path = || {
            let length = random.random_range(1..4);
            let parts = ["a", "b", "c", "d", "e", "f", ".", "..", ""];
            (0..length)
                .map(|_| parts[random.random_range(0..parts.len())])
                .collect::<Vec<_>>()
                .join("/")
        };
        with_store(|store| {
            let mut accepted = 0;
            for _ in 0..2000 {
                let entries = [
                    path(),
                    format!("{} -> {}", path(), path()),
                    format!("{} -> {}", path(), path()),
                ];
                for file in build(store, &entries).unwrap_or_default() {
                    let name = file.split('=').next().unwrap();
                    assert!(
                        name.split('/').all(|part| !["", ".", ".."].contains(&part)),
                        "{entries:?}"
                    );
                    accepted += 1;
                }
            }
            assert!(accepted > 50, "{accepted}");
        });
    }
}

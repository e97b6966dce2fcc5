//! The questions that a command asks about the files outside its folder, and today's answers.

use std::collections::HashMap;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{FactId, Facts, Subject};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::folders::listed_names;
use super::record::Files;
use crate::input::{name_to_text, on_disk};

/// The loader's table of shared libraries.
pub const LIBRARY_TABLE: &str = "/etc/ld.so.cache";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Look {
    Content,
    /// Whether something is there, and what kind of thing.
    Entry,
    /// The names in a folder.
    Names,
    /// Where a symbolic link leads.
    Link,
    /// Which file a name finds on `PATH`. The rest of `PATH` can then change freely.
    Program,
    /// Which files the loader's table has for a name. Other libraries can then come and go.
    Library,
}

impl Look {
    /// A quick answer, which differs after any change to the real one.
    pub fn glance(self, path: &Path) -> Option<Digest> {
        let subject = match self {
            Self::Names => return listed_names(path).ok().map(|names| Digest::of_value(&names)),
            Self::Entry => Subject::Entry,
            Self::Link => Subject::Link,
            _ => Subject::Stat,
        };
        subject(path.into()).glance().map(|content| Digest::of_value(&content))
    }
}

/// A path, or the name of a program or library, and what is asked about it. A path starts with `./`
/// in the project and with `~/` in the home folder, so that it means the same after a move.
pub type Probe = (String, Look);

/// The project's folder and the user's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Anchors {
    pub project: String,
    pub home: Option<String>,
}

impl Anchors {
    pub fn portable(&self, path: &Path) -> String {
        let under = |mark: &str, folder: &String| {
            Some(format!("{mark}/{}", name_to_text(path.strip_prefix(on_disk(folder)).ok()?)))
        };
        let at_home = || under("~", self.home.as_ref()?);
        under(".", &self.project).or_else(at_home).unwrap_or_else(|| name_to_text(path))
    }

    pub fn absolute(&self, portable: &str) -> PathBuf {
        on_disk(match (portable.split_at_checked(2), &self.home) {
            (Some(("./", rest)), _) => Path::new(&self.project).join(rest),
            (Some(("~/", rest)), Some(home)) => Path::new(home).join(rest),
            _ => portable.into(),
        })
    }
}

/// How a recorded list of answers compares with today's.
pub struct Comparison {
    /// The digest of the list as it would be recorded today.
    pub digest: Digest,
    pub facts: Vec<FactId>,
    /// The answers that differ, in words.
    pub changes: Vec<String>,
}

/// What the actions of a run have in common. Most of them use the same tools.
#[derive(Default)]
pub struct ProbeCache {
    /// The comparisons so far, by the list's blob and the `PATH`.
    pub comparisons: Mutex<HashMap<(Digest, String), Arc<Comparison>>>,
    libraries: OnceLock<Option<HashMap<String, Vec<String>>>>,
}

/// Answers probes, and records the facts behind the answers.
pub struct Prober<'a> {
    pub files: Files<'a>,
    pub anchors: Anchors,
    pub search_path: &'a str,
    pub cache: &'a ProbeCache,
    /// Whether to look again at what this run has seen before.
    pub looks_again: bool,
}

impl Files<'_> {
    pub fn home(&self) -> Result<Option<PathBuf>> {
        Ok(self.variable("HOME")?.map(on_disk).filter(|home| home.is_absolute()))
    }

    pub fn anchors(&self) -> Result<Anchors> {
        let project = name_to_text(std::env::current_dir()?);
        Ok(Anchors { project, home: self.home()?.map(name_to_text) })
    }
}

impl Prober<'_> {
    /// The answer to a probe, or `None` if nothing is there. The probe's path starts from `anchors`.
    pub fn answer(&self, (name, look): &Probe, anchors: &Anchors) -> Option<Digest> {
        let absolute = anchors.absolute(name);
        // Facts name the project's files by relative paths.
        let path = match absolute.strip_prefix(on_disk(&self.anchors.project)) {
            Ok(rest) if rest.as_os_str().is_empty() => ".".into(),
            Ok(rest) => rest.into(),
            Err(_) => absolute.clone(),
        };
        let look_at = if self.looks_again { Facts::observe_again } else { Facts::observe };
        let observe = |subject| {
            let (fact, content) = look_at(self.files.facts(), subject).ok()?;
            self.files.depend_on(&[fact]);
            content.map(|content| Digest::of_value(&content))
        };
        match look {
            // A file that cannot be read still has an entry, which says so.
            Look::Content => {
                observe(Subject::File(path.clone())).or_else(|| observe(Subject::Entry(path)))
            }
            Look::Entry => observe(Subject::Entry(path)),
            Look::Names => observe(Subject::Folder(path)).and(look.glance(&absolute)),
            Look::Link => {
                observe(Subject::Link(path))?;
                Some(Digest::of(anchors.portable(&std::fs::read_link(absolute).ok()?)))
            }
            Look::Program => {
                let program = self.files.find_program(self.search_path, name).ok()??;
                // `/bin` is often a link to `/usr/bin`, and then their order does not matter.
                Some(Digest::of(anchors.portable(&program.parent()?.canonicalize().ok()?)))
            }
            Look::Library => {
                let whole_table = observe(Subject::File(LIBRARY_TABLE.into()));
                match self.cache.libraries.get_or_init(read_library_table) {
                    Some(libraries) => libraries.get(name).map(Digest::of_value),
                    None => whole_table,
                }
            }
        }
    }
}

/// The paths of each shared library in the loader's table, or `None` if its format is not glibc's.
fn read_library_table() -> Option<HashMap<String, Vec<String>>> {
    const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
    let bytes = std::fs::read(LIBRARY_TABLE).ok()?;
    // Before glibc 2.32, a table in an older format comes first.
    let table = &bytes[bytes.windows(MAGIC.len()).position(|window| window == MAGIC)?..];
    let number = |at: usize| Some(u32::from_ne_bytes(*table.get(at..)?.first_chunk()?) as usize);
    let text = |at| {
        let text = CStr::from_bytes_until_nul(table.get(number(at)?..)?).ok()?;
        Some(name_to_text(OsStr::from_bytes(text.to_bytes())))
    };
    let mut libraries = HashMap::<_, Vec<_>>::new();
    for entry in (0..number(MAGIC.len())?).map(|index| 48 + 24 * index) {
        libraries.entry(text(entry + 4)?).or_default().push(text(entry + 8)?);
    }
    Some(libraries)
}

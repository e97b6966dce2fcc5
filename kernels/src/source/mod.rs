//! A kernel's source with every header that it may include, in a form that stands alone.
//!
//! We resolve the includes and hand the driver copies under names of our own, so that its search
//! path and its cache cannot disagree with what was hashed.

mod bundled;
mod gather;
pub(crate) mod scan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use anyhow::Result;
use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

pub use bundled::{BUNDLED, WithLibrary};

/// Headers lie this deep in a staging folder, which leaves room for names that start with `..`.
pub(crate) const NESTING: &str = "1/2/3/4";

/// Where source files come from.
pub trait SourceFiles {
    /// A file's bytes, or `None` if there is no such file.
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>>;

    /// The files in a folder and its direct subfolders, relative to it.
    fn nearby(&self, folder: &Path) -> Result<Vec<PathBuf>>;
}

/// A main file and its headers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub(crate) main: String,
    /// Files to write beside it, by relative name.
    pub(crate) staged: BTreeMap<String, String>,
    files: Vec<(String, Digest)>,
    resolution: Digest,
}

impl Source {
    /// Reads `main` and whatever it includes, searching `include` in order; a quoted include tries
    /// the includer's folder first. `macro_values` are all the values that defines may take.
    pub fn gather(
        main: &Path,
        include: &[PathBuf],
        macro_values: &[String],
        files: &dyn SourceFiles,
    ) -> Result<Self> {
        gather::gather(main, include, macro_values, files)
    }

    /// A source that includes nothing.
    pub fn of_text(name: &str, text: &str) -> Self {
        let files = vec![(name.to_owned(), Digest::of(text))];
        Self {
            main: marked(name, text),
            staged: BTreeMap::new(),
            files,
            resolution: Digest::of(""),
        }
    }

    /// Each file's name and the digest of its text, the main file first.
    pub fn files(&self) -> &[(String, Digest)] {
        &self.files
    }

    /// A line of one of its files, counting from 1.
    pub fn line(&self, file: &str, number: usize) -> Option<&str> {
        let mark = marked(file, "");
        let mut texts = std::iter::once(&self.main).chain(self.staged.values());
        texts
            .find(|text| text.lines().next() == mark.lines().next())?
            .lines()
            .nth(number)
            .filter(|_| number > 0)
    }

    /// Writes the headers into an emptied folder, whose subfolder [`NESTING`] is to be searched.
    pub(crate) fn stage(&self, folder: &Path) -> io::Result<()> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        for (name, text) in &self.staged {
            let inside = Path::new(NESTING).join(name);
            let stays = |path: &Path| path.is_relative() && !tidy_path(path).starts_with("..");
            if inside.ancestors().all(stays) {
                let path = folder.join(inside);
                fs::create_dir_all(path.parent().unwrap_or(folder))?;
                // A name with a detour, such as `a/../b.h`, must not take the place of `b.h`.
                if !path.exists() || tidy_path(Path::new(name)) == Path::new(name) {
                    fs::write(path, text)?;
                }
            }
        }
        Ok(())
    }

    /// Whether one of its files has this identifier, if only in a comment.
    pub fn mentions(&self, identifier: &str) -> bool {
        let mut texts = std::iter::once(&self.main).chain(self.staged.values());
        let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
        texts.any(|text| text.split(is_gap).any(|word| word == identifier))
    }

    /// The digest of which file each include means.
    pub fn resolution(&self) -> Digest {
        self.resolution
    }
}

/// A file's text, without a byte-order mark and with Unix line ends.
pub(crate) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// What stands for a file however it is reached.
pub(crate) fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| tidy_path(path))
}

/// The text under a mark that makes the compiler's messages name the user's file and line.
fn marked(label: &str, text: &str) -> String {
    let label = label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ");
    format!("#line 1 \"{label}\"\n{text}\n")
}

/// The path without `.` and with each `..` cancelled against the name before it.
pub fn tidy_path(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match (part, tidy.components().next_back()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(tidy.pop()),
            _ => tidy.push(part),
        }
    }
    tidy
}

//! A kernel's source with every header that it may include, in a form that needs no file system.

use std::collections::BTreeMap;

use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

/// A main file and its headers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub(crate) main: String,
    /// The headers to write out for the compiler, by relative name.
    pub(crate) staged: BTreeMap<String, String>,
    pub(crate) files: Vec<(String, Digest)>,
    pub(crate) resolution: Digest,
}

impl Source {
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

    /// The text of a line in one of the source's files. Lines count from 1.
    pub fn line(&self, file: &str, number: usize) -> Option<&str> {
        let mark = marked(file, "");
        let mut texts = std::iter::once(&self.main).chain(self.staged.values());
        texts
            .find(|text| text.lines().next() == mark.lines().next())?
            .lines()
            .nth(number)
            .filter(|_| number > 0)
    }

    /// Whether any of the source's files contains this identifier, even in a comment.
    pub fn mentions(&self, identifier: &str) -> bool {
        let mut texts = std::iter::once(&self.main).chain(self.staged.values());
        let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
        texts.any(|text| text.split(is_gap).any(|word| word == identifier))
    }

    /// A digest that records which file each include was resolved to.
    pub fn resolution(&self) -> Digest {
        self.resolution
    }
}

/// Puts a `#line` directive before a text, so that the compiler's messages name the user's file and
/// line.
pub(crate) fn marked(label: &str, text: &str) -> String {
    let label = label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ");
    format!("#line 1 \"{label}\"\n{text}\n")
}

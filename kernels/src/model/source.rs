//! A kernel's source with every header that it may include, in a form that needs no file system.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use graphrun_cache::Digest;
use regex::Regex;
use serde::{Deserialize, Serialize};

/// The start of the names that graphrun gives to its copies of headers.
pub(crate) const STAGED_PREFIX: &str = "graphrun-";

/// A main file and its headers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub(crate) main: String,
    /// The headers to write out for the compiler, by the names under which it asks for them.
    pub(crate) staged: BTreeMap<String, String>,
    pub(crate) files: Vec<(String, Digest)>,
    pub(crate) resolution: Digest,
    /// The staged names of the headers that the driver includes before the main file.
    pub(crate) forced: Vec<String>,
    /// Whether the headers that are reached may depend on a variant's defines.
    pub(crate) has_indirect_includes: bool,
    /// How the source was read, if it came from files. A worker has no use for this.
    #[serde(skip)]
    pub(crate) origin: Option<Arc<Origin>>,
}

/// What it takes to read a source again.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub mains: Vec<PathBuf>,
    pub include: Vec<PathBuf>,
    pub macro_values: Vec<String>,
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
            forced: Vec::new(),
            has_indirect_includes: false,
            origin: None,
        }
    }

    /// Each file's name and the digest of its text, the main file first.
    pub fn files(&self) -> &[(String, Digest)] {
        &self.files
    }

    /// The label and text of each file. Its includes name the staged copies.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (String, &str)> {
        std::iter::once(&self.main).chain(self.staged.values()).filter_map(|text| unmarked(text))
    }

    /// The text of a line in one of the source's files. Lines count from 1.
    pub fn line(&self, file: &str, number: usize) -> Option<&str> {
        self.texts().find(|(label, _)| label == file)?.1.lines().nth(number.checked_sub(1)?)
    }

    /// Whether any of the source's files contains this identifier, even in a comment.
    pub fn mentions(&self, identifier: &str) -> bool {
        let mut texts = std::iter::once(&self.main).chain(self.staged.values());
        let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
        texts.any(|text| text.split(is_gap).any(|word| word == identifier))
    }

    /// The names that the source's C++ templates give to their parameters.
    pub fn template_parameters(&self) -> Vec<String> {
        static LIST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\btemplate\s*<([^<>]*)").expect("the pattern is valid"));
        let name = |parameter: &str| {
            Some(parameter.split('=').next()?.split_whitespace().nth_back(0)?.to_owned())
        };
        let lists = self.texts().flat_map(|(_, text)| LIST.captures_iter(text));
        lists.flat_map(|list| Vec::from_iter(list[1].split(',').filter_map(name))).collect()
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

/// The label and the text that [`marked`] was given.
pub(crate) fn unmarked(text: &str) -> Option<(String, &str)> {
    let (label, text) = text.strip_prefix("#line 1 \"")?.split_once("\"\n")?;
    Some((label.replace("\\\"", "\"").replace("\\\\", "\\"), text))
}

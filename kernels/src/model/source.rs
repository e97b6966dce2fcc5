//! A kernel's source with every header that it may include, in a form that needs no file system.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use graphrun_cache::Digest;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::encoding;

/// The start of the names that graphrun gives to its copies of headers.
pub(crate) const STAGED_PREFIX: &str = "graphrun-";

/// A main file and its headers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The text that the driver is given. See [`main_text`].
    pub(crate) main: String,
    /// The headers to write out for the compiler, by the names under which it asks for them.
    pub(crate) staged: BTreeMap<String, ByteBuf>,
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
    /// The macros whose definitions in the files are ignored.
    pub overridden: Vec<String>,
}

impl Source {
    /// Whether the main file is Python, and so not for a C preprocessor.
    pub fn is_python(&self) -> bool {
        self.files().first().is_some_and(|(name, _)| name.ends_with(".py"))
    }

    /// A source that includes nothing.
    pub fn of_text(name: &str, text: impl AsRef<[u8]>) -> Self {
        let (files, mut staged) = (vec![(name.to_owned(), Digest::of(&text))], BTreeMap::new());
        Self {
            main: main_text(marked(name, text.as_ref()), &mut staged),
            staged,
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
    pub(crate) fn texts(&self) -> impl Iterator<Item = (String, &[u8])> {
        let staged = self.staged.values().map(|text| &text[..]);
        std::iter::once(self.main.as_bytes()).chain(staged).filter_map(unmarked)
    }

    /// A line of one of the source's files, for a message. Lines count from 1.
    pub fn line(&self, file: &str, number: usize) -> Option<String> {
        let (_, text) = self.texts().find(|(label, _)| label == file)?;
        Some(encoding::decode(text).lines().nth(number.checked_sub(1)?)?.into())
    }

    /// Whether any of the source's files contains this identifier, even in a comment.
    pub fn mentions(&self, identifier: &str) -> bool {
        let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
        let mut pieces = self.texts().flat_map(|(_, text)| text.utf8_chunks());
        pieces.any(|piece| piece.valid().split(is_gap).any(|word| word == identifier))
    }

    /// The names that the source's C++ templates give to their parameters.
    pub fn template_parameters(&self) -> Vec<String> {
        static LIST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\btemplate\s*<([^<>]*)").expect("the pattern is valid"));
        let name = |parameter: &[u8]| {
            let parameter = str::from_utf8(parameter).ok()?;
            Some(parameter.split('=').next()?.split_whitespace().nth_back(0)?.to_owned())
        };
        let lists = self.texts().flat_map(|(_, text)| LIST.captures_iter(text));
        let names = |list: &[u8]| Vec::from_iter(list.split(|byte| *byte == b',').filter_map(name));
        lists.flat_map(|list| names(&list[1])).collect()
    }

    /// A digest that records which file each include was resolved to.
    pub fn resolution(&self) -> Digest {
        self.resolution
    }
}

/// The text to give to the driver for a main file. OpenCL's bindings take only UTF-8, so a file in
/// any other encoding reaches the compiler as a header.
pub(crate) fn main_text(file: Vec<u8>, staged: &mut BTreeMap<String, ByteBuf>) -> String {
    String::from_utf8(file).unwrap_or_else(|error| {
        staged.insert(format!("{STAGED_PREFIX}main.h"), error.into_bytes().into());
        format!("#include <{STAGED_PREFIX}main.h>\n")
    })
}

/// The `#line` directive that makes the compiler's messages name the user's file and line.
pub(crate) fn mark(label: &str) -> String {
    let label = label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ");
    format!("#line 1 \"{label}\"\n")
}

/// A file's text after its [`mark`].
pub(crate) fn marked(label: &str, text: &[u8]) -> Vec<u8> {
    [mark(label).as_bytes(), text, b"\n"].concat()
}

/// The label and the text that [`marked`] was given.
pub(crate) fn unmarked(text: &[u8]) -> Option<(String, &[u8])> {
    let (first, text) = text.split_at(memchr::memchr(b'\n', text)? + 1);
    let label = str::from_utf8(first).ok()?.strip_prefix("#line 1 \"")?.strip_suffix("\"\n")?;
    Some((label.replace("\\\"", "\"").replace("\\\\", "\\"), text))
}

//! Collects the notes and warnings about parts of a config that have no effect, so that each is
//! printed once.

use indexmap::{IndexMap, IndexSet};

use super::yaml::{Map, Node};
use crate::input::{Document, suggestion};

/// This many unknown names get a warning each. The rest are only counted.
const MOST_WARNINGS: usize = 50;

#[derive(Default)]
pub struct Notes {
    /// The names that Tensile knows and that have no effect here, grouped by their kind.
    without_effect: IndexMap<&'static str, IndexSet<String>>,
    remarks: IndexSet<String>,
    unknown: IndexSet<String>,
    /// The warnings about unknown names, each with the offset at which the name first appears.
    warnings: Vec<(usize, String)>,
}

impl Notes {
    pub fn no_effect(&mut self, kind: &'static str, name: &str) {
        self.without_effect.entry(kind).or_default().insert(name.into());
    }

    pub fn remark(&mut self, remark: impl Into<String>) {
        self.remarks.insert(remark.into());
    }

    /// Whether `name` is among the `known` words. If it is not, a warning is added.
    pub fn check_name(&mut self, key: &Node, name: &str, kind: &str, known: &str) -> bool {
        let is_known = has_word(known, name);
        if !is_known && self.unknown.insert(name.into()) && self.warnings.len() < MOST_WARNINGS {
            let hint = suggestion(name, known.split(' '));
            let name = name.escape_debug();
            let warning = format!("the {kind} `{name}` is unknown and has no effect{hint}");
            self.warnings.push((key.span.start, warning));
        }
        is_known
    }

    pub fn check_keys(&mut self, map: &Map, kind: &str, known: &str) {
        for (name, key, _) in map.iter() {
            self.check_name(key, name, kind, known);
        }
    }

    /// The lines to print: first the warnings, then the notes.
    pub fn lines(&self, document: &Document) -> Vec<String> {
        let mut lines = Vec::new();
        for (start, warning) in &self.warnings {
            let line = document.text[..*start].matches('\n').count() + 1;
            lines.push(format!("warning: {}:{line}: {warning}", document.path.display()));
        }
        let more = self.unknown.len() - self.warnings.len();
        lines.extend((more > 0).then(|| format!("warning: and {more} more unknown names")));
        for (kind, names) in &self.without_effect {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            lines.push(format!("note: {kind} with no effect here: {}", names.join(", ")));
        }
        lines.extend(self.remarks.iter().map(|remark| format!("note: {remark}")));
        lines
    }
}

/// Whether `word` is in a list of words that are separated by single spaces.
pub fn has_word(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}

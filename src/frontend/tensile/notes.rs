//! What a config asks for that changes nothing here, gathered so that each thing is said once.

use indexmap::{IndexMap, IndexSet};

use super::yaml::{Map, Node};
use crate::input::document::Document;
use crate::input::error::suggestion;

/// So many unknown names get a warning of their own; the rest are counted.
const MOST_WARNINGS: usize = 50;

#[derive(Default)]
pub struct Notes {
    /// Tensile's names that have no effect, under the words for their kind.
    inert: IndexMap<&'static str, IndexSet<String>>,
    remarks: IndexSet<String>,
    unknown: IndexSet<String>,
    /// Each with the first place of its unknown name.
    warnings: Vec<(usize, String)>,
}

impl Notes {
    pub fn no_effect(&mut self, kind: &'static str, name: &str) {
        self.inert.entry(kind).or_default().insert(name.into());
    }

    pub fn remark(&mut self, remark: impl Into<String>) {
        self.remarks.insert(remark.into());
    }

    /// Whether `name` is among the `known` words. If not, it gets a warning.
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

    /// The warnings, then the notes.
    pub fn lines(&self, document: &Document) -> Vec<String> {
        let mut lines = Vec::new();
        for (start, warning) in &self.warnings {
            let line = document.text[..*start].matches('\n').count() + 1;
            lines.push(format!("warning: {}:{line}: {warning}", document.path.display()));
        }
        let more = self.unknown.len() - self.warnings.len();
        lines.extend((more > 0).then(|| format!("warning: and {more} more unknown names")));
        for (kind, names) in &self.inert {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            lines.push(format!("note: {kind} with no effect here: {}", names.join(", ")));
        }
        lines.extend(self.remarks.iter().map(|remark| format!("note: {remark}")));
        lines
    }
}

/// Whether a list of words with single spaces between them has this one.
pub fn has_word(words: &str, word: &str) -> bool {
    words.split(' ').any(|own| own == word)
}

//! What a config asks for that changes nothing here, gathered so that each thing is said once.

use indexmap::{IndexMap, IndexSet};

use super::yaml::{Flaw, Map, Node};

#[derive(Default)]
pub struct Notes {
    /// Tensile's names that have no effect, under the words for their kind.
    inert: IndexMap<&'static str, IndexSet<String>>,
    remarks: IndexSet<String>,
    /// Names that we do not know, each at its first place.
    unknown: IndexMap<String, Flaw>,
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
        let is_known = known.split_whitespace().any(|word| word == name);
        if !is_known && !self.unknown.contains_key(name) {
            let hint = crate::diagnostic::suggestion(name, known.split_whitespace());
            let warning = key.flaw(format!("the {kind} `{name}` is unknown and has no effect{hint}"));
            self.unknown.insert(name.into(), warning);
        }
        is_known
    }

    pub fn check_keys(&mut self, map: &Map, kind: &str, known: &str) {
        for (name, key, _) in map.iter() {
            self.check_name(key, name, kind, known);
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Flaw> {
        self.unknown.values()
    }

    pub fn sentences(&self) -> impl Iterator<Item = String> {
        let lists = self.inert.iter().map(|(kind, names)| {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            format!("{kind} with no effect here: {}", names.join(", "))
        });
        lists.chain(self.remarks.iter().cloned())
    }
}

//! A project's targets and templates as they are written.

use anyhow::Result;
use indexmap::IndexMap;

use crate::input::{Place, Table};

pub const TEMPLATE: &str = "template";
pub const KINDS: [&str; 5] = ["fetch", "kernel", "program", "step", TEMPLATE];

pub struct Definition {
    pub name: String,
    pub kind: &'static str,
    pub table: Table,
    pub place: Place,
}

#[derive(Default)]
pub struct Definitions {
    pub all: Vec<Definition>,
    /// Several targets may be written with one name, such as `{op}_f32`, if their matrices differ.
    positions: IndexMap<String, Vec<usize>>,
}

impl Definitions {
    pub fn add(&mut self, definition: Definition) -> Result<()> {
        let namesakes = self.positions.entry(definition.name.clone()).or_default();
        if let Some(first) = namesakes.first().map(|&position| &self.all[position])
            && [first.kind, definition.kind].contains(&TEMPLATE)
        {
            return Err(clash(&first.name, &first.place, &definition.place));
        }
        namesakes.push(self.all.len());
        self.all.push(definition);
        Ok(())
    }

    /// The one definition that is written with this name, or else the one in the file of `user`.
    pub fn find(&self, name: &str, user: &Place) -> Option<&Definition> {
        let mut found = Vec::from_iter(self.positions.get(name)?.iter().map(|&at| &self.all[at]));
        if found.len() > 1 {
            found.retain(|definition| definition.place.file() == user.file());
        }
        if let [only] = found[..] { Some(only) } else { None }
    }

    pub fn templates(&self) -> impl Iterator<Item = &Definition> {
        self.all.iter().filter(|definition| definition.kind == TEMPLATE)
    }
}

/// The error for a name that is given twice.
pub fn clash(name: &str, first: &Place, second: &Place) -> anyhow::Error {
    second.error(format!(
        "another target or template is named `{name}` too, at {}; rename one of them",
        first.line()
    ))
}

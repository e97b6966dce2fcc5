//! Reads a manifest and the files that it includes, and gathers what they define.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

use super::definitions::{Definition, Definitions, KINDS};
use crate::input::{Document, Form, Node, Place, Table, paths};
use crate::recipe::Files;

/// The deepest that includes may nest. A link to a parent folder could make them endless.
const MOST_DEPTH: usize = 32;

#[derive(Default)]
pub struct Gathered {
    pub definitions: Definitions,
    /// The other top-level keys, such as `registry`.
    pub settings: Table,
    pub files: Vec<PathBuf>,
}

pub fn gather(files: &Files, document: &Arc<Document>) -> Result<Gathered> {
    let (mut gathered, mut walk) = (Gathered::default(), Walk::new(files));
    walk.visit(document)?;
    for (path, table) in walk.done {
        let is_included = path != document.path;
        table.into_iter().try_for_each(|(key, node)| gathered.add(key, node, is_included))?;
        gathered.files.push(path);
    }
    Ok(gathered)
}

/// Whether a manifest includes a file, directly or through others.
pub fn includes_file(files: &Files, document: &Arc<Document>, file: &Path) -> Result<bool> {
    let mut walk = Walk::new(files);
    walk.visit(document).map(|()| walk.done.contains_key(file))
}

struct Walk<'a> {
    files: &'a Files<'a>,
    /// The files that are being read. Each includes the next.
    open: IndexSet<PathBuf>,
    /// Each file's keys, apart from `include`. A file comes after those that it includes.
    done: IndexMap<PathBuf, Table>,
}

impl<'a> Walk<'a> {
    fn new(files: &'a Files) -> Self {
        Self { files, open: IndexSet::new(), done: IndexMap::new() }
    }

    fn visit(&mut self, document: &Arc<Document>) -> Result<()> {
        let mut table = Node::parse(document)?.into_table("a table of targets")?;
        if let Some(list) = table.shift_remove("include") {
            self.open.insert(document.path.clone());
            for (written, place) in list.place.clone().items(&list.read::<Vec<String>>()?) {
                self.include(&paths::tidy(place.path(written).as_ref()), &place)?;
            }
            self.open.pop();
        }
        self.done.insert(document.path.clone(), table);
        Ok(())
    }

    fn include(&mut self, path: &Path, place: &Place) -> Result<()> {
        if let Some(start) = self.open.get_index_of(path) {
            let cycle = self.open[start..].iter().chain([&self.open[start]]);
            let cycle = Vec::from_iter(cycle.map(|path| path.display().to_string())).join(" -> ");
            return Err(place.error(format!("these files include each other in a cycle: {cycle}")));
        }
        if self.done.contains_key(path) {
            return Ok(());
        }
        if self.open.len() > MOST_DEPTH {
            return Err(place.error(format!("includes may nest at most {MOST_DEPTH} deep")));
        }
        if paths::inside_results(path).is_some() {
            let cause = "includes are read before any target is made, so none can be in results/";
            return Err(place.error(cause));
        }
        let text = self.files.text(path)?.ok_or_else(|| place.error(self.files.missing(path)))?;
        self.visit(&Document::new(path, text)?)
    }
}

impl Gathered {
    fn add(&mut self, key: String, node: Node, is_included: bool) -> Result<()> {
        let Some(kind) = KINDS.into_iter().find(|kind| *kind == key) else {
            if key == "ck" && is_included {
                return Err(node.place.error("move [ck] to the project's own manifest"));
            }
            // Release 0.1.0 called the registry `library`.
            let key = if key == "library" { "registry".into() } else { key };
            return join(&mut self.settings, key, node);
        };
        let expected = format!("a table of its own for each {kind}, as in [{kind}.NAME]");
        for (name, node) in node.into_table(&expected)? {
            let place = node.place.clone();
            let table = node.into_table(&expected)?;
            self.definitions.add(Definition { name, kind, table, place })?;
        }
        Ok(())
    }
}

/// Adds one file's setting to those of the others. Lists are joined, so that each file can bring its
/// own folders to `[registry]`.
fn join(settings: &mut Table, key: String, node: Node) -> Result<()> {
    match (settings.get_mut(&key).map(|earlier| &mut earlier.form), node.form) {
        (None, form) => _ = settings.insert(key, Node { form, ..node }),
        (Some(Form::List(earlier)), Form::List(items)) => earlier.extend(items),
        (Some(Form::Table(earlier)), Form::Table(table)) => {
            table.into_iter().try_for_each(|(key, node)| join(earlier, key, node))?
        }
        // Each file may name the schema for its editor.
        _ if key == "$schema" => {}
        _ => {
            let other = settings[&key].place.line();
            return Err(node.place.error(format!("this cannot be joined with `{key}` at {other}")));
        }
    }
    Ok(())
}

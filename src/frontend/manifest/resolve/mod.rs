//! Rewrites a manifest into one that lists each target in full, so that nothing after this module
//! knows of `include`, `template`, `extends`, `matrix` or a product of `problems`.

mod definitions;
mod includes;
mod product;
mod targets;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::input::{Definition, Document, Node};
use crate::recipe::Files;
pub use includes::includes_file;

pub struct Resolved {
    /// The manifest that a user would have to write without those keys.
    pub root: Node,
    /// The manifest's own file, and all that it includes.
    pub files: Vec<PathBuf>,
}

impl Resolved {
    /// A target's kind and its table.
    pub fn target(&self, name: &str) -> Option<(&'static str, &Node)> {
        definitions::KINDS
            .into_iter()
            .find_map(|kind| Some((kind, self.root.get(kind)?.get(name)?)))
    }

    /// All that a target's meaning depends on. Call this after the root has been read.
    pub fn definition(&self, name: &str) -> Result<Definition> {
        let (kind, table) = self.target(name).context("a target has no table")?;
        let keys = [kind, name];
        let mut values = vec![(&keys[..], table)];
        values.extend(
            self.root
                .get("registry")
                .filter(|_| kind == "kernel")
                .map(|registry| (&["registry"][..], registry)),
        );
        Definition::of(&values)
    }
}

pub fn resolve(files: &Files, document: &Arc<Document>) -> Result<Resolved> {
    let gathered = includes::gather(files, document)?;
    let mut root = gathered.settings;
    root.extend(targets::expand(&gathered.definitions, &document.root())?);
    Ok(Resolved { root: Node::table(root, document.root()), files: gathered.files })
}

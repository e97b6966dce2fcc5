//! Rewrites a manifest into one that lists each target in full, so that nothing after this module
//! knows of `include`, `template`, `extends`, `matrix` or a product of `problems`.

mod definitions;
mod includes;
mod product;
mod targets;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::input::{Document, Node};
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
}

pub fn resolve(files: &Files, document: &Arc<Document>) -> Result<Resolved> {
    let gathered = includes::gather(files, document)?;
    let mut root = gathered.settings;
    root.extend(targets::expand(&gathered.definitions, &document.root())?);
    Ok(Resolved { root: Node::table(root, document.root()), files: gathered.files })
}

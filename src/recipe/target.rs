//! Targets and recipes, which every front end produces. Later stages never ask which format a
//! target came from.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use graphrun_graph::Content;
use graphrun_tune::Space;
use serde::Serialize;

use crate::input::{Place, paths};
use crate::recipe::context::Context;

/// One named job, which publishes `results/NAME/`.
pub struct Target {
    pub name: String,
    /// The targets whose files this one reads, each with the place in the manifest that names it.
    pub needs: Vec<(String, Place)>,
    pub recipe: Box<dyn Recipe>,
}

/// If a path is under `results/`, returns the target that publishes it, with the path's place.
pub fn need(path: impl AsRef<Path>, place: impl FnOnce() -> Place) -> Option<(String, Place)> {
    paths::owner(path.as_ref()).map(|(target, _)| (target, place()))
}

/// How a target is made.
pub trait Recipe: Send + Sync {
    /// Names the kind of target, such as `kernel` or `step`, for `graphrun list`.
    fn kind(&self) -> &'static str;

    /// Demands the target's nodes, and returns the files to publish. The recipe must read files and
    /// environment variables only through `cx`, which records them.
    fn make(&self, cx: &Context) -> Result<Product>;

    /// Adds the target's sweeps and prerequisites to a plan, without using a device or running
    /// anything.
    fn plan(&self, _files: &crate::recipe::files::Files, _plan: &mut Plan) -> Result<()> {
        Ok(())
    }

    /// Returns the recipe for downcasting, which commands need that apply to one kind of target
    /// only.
    fn as_any(&self) -> Option<&dyn Any> {
        None
    }

    /// Whether the recipe takes timings, which other work must not disturb.
    fn measures(&self) -> bool {
        false
    }

    /// Returns the files that the target publishes, if they are known beforehand and no provenance
    /// lists them.
    fn declared_outputs(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What a target publishes, and what to tell the user.
#[derive(Default)]
pub struct Product {
    /// The files to publish, by their paths in the target's folder.
    pub files: BTreeMap<String, Artifact>,
    /// Lines for the closing summary. They are remembered, and shown when there is nothing to do.
    pub summary: String,
}

impl Product {
    /// The `results.json` of a sweep. A step's files are all stored, so none of them is taken for one.
    pub fn results(&self) -> Option<&[u8]> {
        match self.files.get(crate::results::FILE)? {
            Artifact::Bytes(bytes) => Some(bytes),
            Artifact::Stored(_) => None,
        }
    }
}

/// The content of a file to publish.
pub enum Artifact {
    /// A blob in the store.
    Stored(Content),
    Bytes(Vec<u8>),
}

impl Artifact {
    pub fn content(&self) -> Content {
        match self {
            Self::Stored(content) => *content,
            Self::Bytes(bytes) => graphrun_cache::Digest::of(bytes).into(),
        }
    }

    /// Formats a value as indented JSON.
    pub fn json(value: &impl Serialize) -> Result<Self> {
        Ok(Self::Bytes((serde_json::to_string_pretty(value)? + "\n").into()))
    }
}

/// The answer of `graphrun plan`.
#[derive(Default, Serialize)]
pub struct Plan {
    pub sweeps: Vec<SweepSize>,
    pub needs: Vec<Prerequisite>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<CkCommand>,
    /// The spaces that `graphrun export` can list.
    #[serde(skip)]
    pub spaces: Vec<Arc<Space>>,
}

impl Plan {
    pub fn add_sweep(&mut self, name: &str, space: &Space, problems: usize) {
        let (permutations, valid) = (space.permutations(), space.len());
        self.sweeps.push(SweepSize {
            name: name.into(),
            permutations,
            valid,
            problems: problems as u64,
        });
    }
}

/// The size of a sweep.
#[derive(Serialize)]
pub struct SweepSize {
    pub name: String,
    /// The number of combinations of the parameters' values.
    pub permutations: u128,
    /// The number of combinations that meet the constraints.
    pub valid: u64,
    pub problems: u64,
}

/// A program or a library that must be installed before a target can be made.
#[derive(Serialize)]
pub struct Prerequisite {
    pub name: String,
    pub found: bool,
}

/// One of a CK program's commands, with the datasets that it can take.
#[derive(Serialize)]
pub struct CkCommand {
    pub name: String,
    pub dataset_tags: Vec<String>,
    pub datasets: Vec<String>,
}

//! What every front end lowers to. Nothing after this asks which format a target came from.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use graphrun_graph::Content;
use graphrun_tune::Space;
use serde::Serialize;

use crate::input::document::Place;
use crate::input::paths;
use crate::recipe::context::Context;

/// Something that publishes `results/NAME/`.
pub struct Target {
    pub name: String,
    /// The targets whose files it reads, each with the place that says so.
    pub needs: Vec<(String, Place)>,
    pub recipe: Box<dyn Recipe>,
}

/// The need that a path expresses, if it is under `results/`.
pub fn need(path: impl AsRef<Path>, place: impl FnOnce() -> Place) -> Option<(String, Place)> {
    paths::owner(path.as_ref()).map(|(target, _)| (target, place()))
}

/// How a target is made.
pub trait Recipe: Send + Sync {
    /// `fetch`, `kernel` or `step`, for `list`.
    fn kind(&self) -> &'static str;

    /// Demands the target's nodes. It must look at the world only through `cx`.
    fn make(&self, cx: &Context) -> Result<Product>;

    /// Adds what the target expands to, with no device and nothing run.
    fn plan(&self, _files: &crate::recipe::files::Files, _plan: &mut Plan) -> Result<()> {
        Ok(())
    }

    /// The recipe as its own type, for commands that apply to one kind of target only.
    fn as_any(&self) -> Option<&dyn Any> {
        None
    }

    /// Whether it takes timings, which other work must not disturb.
    fn measures(&self) -> bool {
        false
    }

    /// The files that it publishes, where that is known beforehand and no provenance lists them.
    fn declared_outputs(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What a target publishes, and what to tell the user.
#[derive(Default)]
pub struct Product {
    /// By their paths in the target's folder.
    pub files: BTreeMap<String, Artifact>,
    /// Lines for the closing summary. They are remembered, and shown when there is nothing to do.
    pub summary: String,
}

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

    /// Indented JSON.
    pub fn json(value: &impl Serialize) -> Result<Self> {
        Ok(Self::Bytes((serde_json::to_string_pretty(value)? + "\n").into()))
    }
}

/// The answer of `graphrun plan`.
#[derive(Default, Serialize)]
pub struct Plan {
    pub sweeps: Vec<SweepSize>,
    pub needs: Vec<Prerequisite>,
    /// The spaces that `graphrun export` can list.
    #[serde(skip)]
    pub spaces: Vec<Arc<Space>>,
}

/// The size of a sweep.
#[derive(Serialize)]
pub struct SweepSize {
    pub name: String,
    /// The raw cross product.
    pub permutations: u128,
    /// What the constraints leave.
    pub valid: u64,
    pub problems: u64,
}

/// Something that a file needs from its surroundings.
#[derive(Serialize)]
pub struct Prerequisite {
    pub name: String,
    pub found: bool,
}

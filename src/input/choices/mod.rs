//! The choices on the command line that can change what a target gives.

mod ck;
mod search;
mod variables;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use ck::CkOptions;
pub use search::SearchOptions;
pub use variables::Assignments;

/// The user's choices for one run. When one of them changes, every target looks up its nodes again.
///
/// `provenance.json` holds the choices as one flat object, so the names of the fields are part of
/// that format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// The variables that `--set` overrides.
    pub set: Assignments,
    /// The device's selector: `gpu`, `cpu`, an index or part of a name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// The reference for a T1 file, as `--reference` spells it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The packs to load programs from. They save builds and change no result.
    #[serde(skip)]
    pub pack: Vec<PathBuf>,
    #[serde(flatten)]
    pub search: SearchOptions,
    #[serde(flatten)]
    pub ck: CkOptions,
    /// Whether to leave out the checks, and with them the references that they need.
    #[serde(skip)]
    pub unchecked: bool,
}

impl Choices {
    /// Returns the same choices without `--record`, so that a rerun compares its output with the
    /// reference instead of replacing the reference.
    pub fn without_recording(&self) -> Self {
        Self { ck: CkOptions { record: false, ..self.ck.clone() }, ..self.clone() }
    }
}

//! `provenance.json`: what a target's results were made from.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use crate::input::{Choices, Values};
use crate::results::DeviceInfo;

pub const FILE: &str = "provenance.json";
pub const FORMAT: u32 = 1;

/// The provenance holds no time and no path of the machine, so equal work gives an equal file.
/// Digests are BLAKE3.
#[derive(Serialize, Deserialize)]
pub struct Provenance {
    pub format: u32,
    /// The version of graphrun that wrote the file.
    pub graphrun: String,
    pub target: String,
    /// The manifest or other file that defines the target.
    pub manifest: String,
    /// The command line's choices.
    pub choices: Choices,
    pub device: Option<DeviceInfo>,
    /// How each problem's winner was built.
    pub programs: Vec<RecordedWinner>,
    /// Every file that was read, by its path from the project's folder.
    pub inputs: BTreeMap<String, Digest>,
    /// The published files that a rerun should reproduce.
    pub outputs: BTreeMap<String, Digest>,
    /// The published files that hold timings, which no rerun reproduces.
    pub measurements: Vec<String>,
    /// Why a command was not traced, so that the results may depend on files that nobody watches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untraced: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RecordedWinner {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<String>,
    pub problem: Values,
    pub params: Values,
    /// The winner's point in the search space, if that differs from `params`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<Values>,
    pub options: Vec<String>,
    pub defines: indexmap::IndexMap<String, String>,
    /// The digests of the main source file and of its headers.
    pub sources: BTreeMap<String, Digest>,
}

impl RecordedWinner {
    pub fn is_for(&self, sweep: &Option<String>, problem: &Values) -> bool {
        self.sweep == *sweep && self.problem == *problem
    }
}

impl Provenance {
    /// Reads the provenance in a target's folder.
    pub fn read(folder: &Path) -> Result<Self> {
        crate::results::read_versioned(&folder.join(FILE), FORMAT)
    }
}

//! A bundle's index, which has the digest of every file in the bundle, including timings and
//! provenance.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::input::{Exit, on_disk};
use crate::inspect::published::alteration;
use crate::results::read_versioned;

pub const FILE: &str = "graphrun-bundle.json";
const FORMAT: u32 = 1;

/// Whether the current folder is an unpacked bundle.
pub fn is_bundle() -> bool {
    Path::new(FILE).exists()
}

#[derive(Serialize, Deserialize)]
pub struct BundleIndex {
    format: u32,
    files: BTreeMap<String, Digest>,
    /// The files that were left out, wholly or in part, because they seemed to hold credentials.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    secrets: Vec<String>,
    /// The digest of both lists. It shows whether a mismatch comes from a damaged index or a damaged
    /// file.
    seal: Digest,
}

impl BundleIndex {
    pub fn render(files: BTreeMap<String, Digest>, secrets: Vec<String>) -> Result<Vec<u8>> {
        let seal = Digest::of(serde_json::to_string(&files)? + &secrets.join("\0"));
        let index = Self { format: FORMAT, files, secrets, seal };
        Ok((serde_json::to_string_pretty(&index)? + "\n").into())
    }

    /// Returns the files that were left out of the unpacked bundle in the current folder. Refuses a
    /// bundle that a later release wrote.
    pub fn secrets() -> Result<Vec<String>> {
        match read_versioned::<Value>(Path::new(FILE), FORMAT) {
            Err(error) if Exit::of(&error) == Exit::Refused => Err(error),
            index => Ok(index
                .ok()
                .and_then(|index| Vec::deserialize(&index["secrets"]).ok())
                .unwrap_or_default()),
        }
    }

    /// Returns each file of the unpacked bundle in the current folder that has changed since it was
    /// packed, with the cause.
    pub fn altered_files() -> Vec<(String, String)> {
        let read = || {
            let Self { files, secrets, .. } = read_versioned(Path::new(FILE), FORMAT)?;
            anyhow::ensure!(
                std::fs::read(FILE)? == Self::render(files.clone(), secrets)?,
                "this index is damaged"
            );
            Ok(files)
        };
        let altered = |(file, digest): (String, Digest)| {
            let cause = alteration(&on_disk(&file), digest, "the bundle's index")?;
            Some((on_disk(&file).display().to_string(), format!("this file {cause}")))
        };
        match read() {
            Ok(files) => files.into_iter().filter_map(altered).collect(),
            Err(error) => vec![(FILE.into(), format!("{error:#}"))],
        }
    }
}

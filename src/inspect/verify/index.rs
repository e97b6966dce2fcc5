//! A bundle's index, which has the digest of every file in the bundle, including timings and
//! provenance.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use graphrun_cache::Digest;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::input::error::Exit;
use crate::input::file_names::on_disk;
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
    /// The digest of `files`. It shows whether a mismatch comes from a damaged index or a damaged
    /// file.
    seal: Digest,
}

impl BundleIndex {
    pub fn render(files: &BTreeMap<String, Digest>) -> Result<Vec<u8>> {
        let seal = Digest::of(serde_json::to_vec(files)?);
        let index = Self { format: FORMAT, files: files.clone(), seal };
        Ok((serde_json::to_string_pretty(&index)? + "\n").into())
    }

    /// Refuses the unpacked bundle in the current folder if a later release wrote it.
    pub fn check_format() -> Result<()> {
        match read_versioned::<IgnoredAny>(Path::new(FILE), FORMAT) {
            Err(error) if Exit::of(&error) == Exit::Refused => Err(error),
            _ => Ok(()),
        }
    }

    /// Returns each file of the unpacked bundle in the current folder that has changed since it was
    /// packed, with the cause.
    pub fn altered_files() -> Vec<(String, String)> {
        let read = || {
            let Self { files, .. } = read_versioned(Path::new(FILE), FORMAT)?;
            anyhow::ensure!(std::fs::read(FILE)? == Self::render(&files)?, "this index is damaged");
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

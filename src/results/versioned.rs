//! Reads the JSON files that graphrun publishes, each of which states the version of its format.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::input::{encoding, refusal};

/// Reads a published JSON file. A format newer than `known` is a refusal; a damaged file is an
/// ordinary error.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, known: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let read = || {
        let text = encoding::decode(&std::fs::read(path)?);
        let Header { format } = serde_json::from_str(&text)?;
        if format > known {
            return Err(refusal(format!(
                "it has format {format}, and this graphrun reads up to {known}; upgrade graphrun"
            )));
        }
        Ok(serde_json::from_str(&text)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

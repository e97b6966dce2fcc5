//! Reads what is under `results/` now, and compares it with its provenance.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use graphrun_cache::Digest;
use graphrun_graph::Content;
use walkdir::WalkDir;

use crate::input::paths::{self, RESULTS, results_of};
use crate::input::{name_to_text, on_disk};
use crate::recipe::Listing;
use crate::results::provenance::{self, Provenance};

/// Returns the names of the targets that have a folder under `results/`.
pub fn published_targets() -> Result<Vec<String>> {
    let entries = match fs::read_dir(RESULTS) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.context("cannot read results/")?,
    };
    let folders = entries.flatten().filter(|entry| entry.path().is_dir());
    let mut names =
        Vec::from_iter(folders.filter_map(|entry| entry.file_name().into_string().ok()));
    names.retain(|name| paths::check_target_name(name).is_ok());
    names.sort();
    Ok(names)
}

/// Reads a target's provenance. Returns `None` for a step or a fetch, which has none even if it
/// publishes a file named `provenance.json`.
pub fn own_provenance(target: &str) -> Result<Option<Provenance>> {
    let folder = results_of(target);
    let is_ours =
        |text: String| text.contains("\"graphrun\":") && text.contains("\"measurements\":");
    match fs::read_to_string(folder.join(provenance::FILE)).is_ok_and(is_ours) {
        true => {
            Ok(Some(Provenance::read(&folder)?).filter(|provenance| provenance.target == target))
        }
        false => Ok(None),
    }
}

/// Returns each file that no longer matches the provenance, with the cause.
pub fn altered_files(provenance: &Provenance, bundled: bool) -> Vec<(String, String)> {
    let folder = results_of(&provenance.target);
    let inputs =
        provenance.inputs.iter().map(|(path, digest)| (on_disk(path), Some(*digest), "input"));
    let outputs = provenance
        .outputs
        .iter()
        .map(|(name, digest)| (folder.join(on_disk(name)), Some(*digest), "output"));
    let measurements =
        provenance.measurements.iter().map(|name| (folder.join(on_disk(name)), None, "output"));
    let altered = |(path, digest, role): (PathBuf, Option<Digest>, &str)| {
        let path = if bundled { paths::in_bundle(&path) } else { path };
        let cause = match digest {
            Some(digest) => alteration(&path, digest, "its provenance")?,
            None if path.is_file() => return None,
            None => "is missing".into(),
        };
        Some((path.display().to_string(), format!("this {role} {cause}")))
    };
    inputs.chain(outputs).chain(measurements).filter_map(altered).collect()
}

/// Says how a file differs from the digest that `record` gives it, as in "is missing". Returns
/// `None` if the file has that digest.
pub fn alteration(path: &Path, digest: Digest, record: &str) -> Option<String> {
    match Digest::of_file(path) {
        Ok(found) => (found != digest).then(|| format!("differs from {record}")),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Some("is missing".into()),
        Err(error) => Some(format!("cannot be read: {error}")),
    }
}

/// Lists the files that are in a target's folder now.
pub fn files_of(target: &str) -> Result<Listing> {
    let folder = results_of(target);
    let mut listing = Listing::new();
    for entry in
        folder.is_dir().then(|| WalkDir::new(&folder).follow_links(true)).into_iter().flatten()
    {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type().is_file() {
            let digest =
                Digest::of_file(path).with_context(|| format!("cannot read {}", path.display()))?;
            let executable = paths::is_executable(&fs::metadata(path)?);
            listing
                .insert(name_to_text(path.strip_prefix(&folder)?), Content { digest, executable });
        }
    }
    Ok(listing)
}

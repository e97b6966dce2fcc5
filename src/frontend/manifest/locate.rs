//! Finds a project's manifest, and the project that a folder belongs to.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use graphrun_graph::Facts;

use super::resolve::includes_file;
use crate::input::Document;
use crate::input::paths::{MANIFESTS, RESULTS, manifest_in};
use crate::recipe::Files;

/// The path of the manifest in the current folder, if there is one.
pub fn find() -> Option<PathBuf> {
    manifest_in(Path::new(""))
}

/// Reads the manifest in the current folder, if there is one.
pub fn read(files: &Files) -> Result<Option<Arc<Document>>> {
    for path in MANIFESTS.map(Path::new) {
        if files.content(path)?.is_some() {
            return files.document(path).map(Some);
        }
    }
    Ok(None)
}

/// The root of the project that an absolute folder belongs to. That is the nearest folder with a
/// manifest, unless a manifest further up includes that one.
pub fn project_root(folder: &Path) -> Result<PathBuf> {
    let mut found = manifest_in(folder);
    // Such results come from other tools' files, which need no manifest.
    if found.is_none() && folder.join(RESULTS).exists() {
        return Ok(folder.into());
    }
    for outer in folder.ancestors().skip(1).filter(|at| !is_public(at)).filter_map(manifest_in) {
        if found.as_ref().map_or(Ok(true), |inner| includes(&outer, inner))? {
            found = Some(outer);
        }
    }
    Ok(found.as_deref().and_then(Path::parent).unwrap_or(folder).into())
}

/// Whether a folder is sticky, like `/tmp`. Anyone may have left a manifest there, and it runs code.
fn is_public(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|found| found.mode() & 0o1000 != 0)
}

fn includes(outer: &Path, inner: &Path) -> Result<bool> {
    let facts = Facts::default();
    let files = Files::new(&facts);
    let document = files.document(outer)?;
    // A mistake in a manifest that includes nothing is no concern of the projects below it.
    Ok(document.text.contains("include") && includes_file(&files, &document, inner)?)
}

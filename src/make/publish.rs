//! Puts a target's files under `results/`, and takes them away. It removes only what it published.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use graphrun_cache::{Digest, Store};
use graphrun_graph::{FactId, Facts, Memo, Subject};

use crate::files::Listing;
use crate::paths::{confined, results_of};
use crate::provenance::{self, Provenance};
use crate::target::{Artifact, Product};

/// A file is written under this name and then renamed. The next write replaces any that a kill left.
const PARTIAL: &str = ".graphrun-partial";

/// The files that a memo says were published.
pub fn listing(memo: &Memo, facts: &Facts) -> Listing {
    let folder = results_of(&memo.name);
    let entry = |id: &FactId| match facts.get(*id) {
        (Subject::File(path), Some(content)) => {
            Some((path.strip_prefix(&folder).ok()?.to_str()?.to_owned(), content))
        }
        _ => None,
    };
    memo.outputs.iter().filter_map(entry).collect()
}

/// The difference between a product and what its folder holds.
pub struct Changes<'a> {
    target: &'a str,
    product: &'a Product,
    pub listing: Listing,
    /// The files that are absent or have other content.
    outdated: Vec<&'a str>,
    /// The files that were published before and are no longer.
    dropped: Listing,
}

impl<'a> Changes<'a> {
    pub fn new(
        target: &'a str,
        product: &'a Product,
        earlier: Option<Listing>,
        facts: &Facts,
    ) -> Result<Self> {
        let listing: Listing = product
            .files
            .iter()
            .map(|(name, artifact)| (name.clone(), artifact.content()))
            .collect();
        let mut outdated = Vec::new();
        for name in product.files.keys() {
            ensure!(
                confined(name).as_ref() == Some(name),
                "{name:?} is not a plain path inside results/{target}"
            );
            let present = facts
                .observe(Subject::File(results_of(target).join(name)))
                .ok()
                .and_then(|(_, content)| content);
            if present != Some(listing[name]) {
                outdated.push(name.as_str());
            }
        }
        let mut dropped = earlier.unwrap_or_default();
        if !outdated.is_empty() {
            // It covers what a killed run published before it could save the snapshot.
            let recorded = Provenance::read(&results_of(target))
                .map(|provenance| provenance.outputs)
                .unwrap_or_default();
            dropped.extend(recorded.into_iter().map(|(name, digest)| (name, digest.into())));
        }
        dropped.retain(|name, _| !listing.contains_key(name));
        Ok(Self { target, product, listing, outdated, dropped })
    }

    pub fn any(&self) -> bool {
        !self.outdated.is_empty() || !self.dropped.is_empty()
    }

    /// The facts that will hold once the changes are applied.
    pub fn facts(&self, facts: &Facts) -> Vec<FactId> {
        self.listing
            .iter()
            .map(|(name, content)| facts.written(results_of(self.target).join(name), *content))
            .collect()
    }

    /// For a dry run, in which other targets read these files from the store.
    pub fn store_only(&self, store: &Store) -> Result<()> {
        for name in &self.outdated {
            if let Artifact::Bytes(bytes) = &self.product.files[*name] {
                store.put_blob(bytes)?;
            }
        }
        Ok(())
    }

    pub fn apply(&self, store: &Store) -> Result<()> {
        let folder = results_of(self.target);
        let mut names = self.outdated.clone();
        // The provenance goes first and comes last, so that a folder that has one is complete.
        if !names.is_empty() && self.listing.contains_key(provenance::FILE) {
            let _ = fs::remove_file(folder.join(provenance::FILE));
            names.retain(|name| *name != provenance::FILE);
            names.push(provenance::FILE);
        }
        remove_unaltered(self.target, &self.dropped);
        for name in names {
            let (path, partial) = (folder.join(name), folder.join(PARTIAL));
            let written = write(&self.product.files[name], &partial, &path, store);
            written
                .inspect_err(|_| drop(fs::remove_file(&partial)))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

fn write(artifact: &Artifact, partial: &Path, path: &Path, store: &Store) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let _ = fs::remove_file(partial);
    match artifact {
        Artifact::Bytes(bytes) => fs::write(partial, bytes)?,
        Artifact::Stored(content) => {
            ensure!(
                store.copy_blob(content.digest, partial)?,
                "its content has just gone from the store; run again"
            );
            if content.executable {
                let mode = fs::metadata(partial)?.permissions().mode();
                fs::set_permissions(
                    partial,
                    fs::Permissions::from_mode(mode | (mode & 0o444) >> 2),
                )?;
            }
        }
    }
    Ok(fs::rename(partial, path)?)
}

/// Removes those of a target's published files that nobody has changed since.
pub fn remove_unaltered(target: &str, published: &Listing) {
    let unaltered = |name: &&String| {
        Digest::of_file(&results_of(target).join(name))
            .is_ok_and(|digest| digest == published[*name].digest)
    };
    remove(target, published.keys().filter(unaltered));
}

/// Removes all that could pass for a result of a target that has failed.
pub fn withdraw(target: &str, published: Option<Listing>, declared: Vec<String>) {
    // Without a memo, a file that the target would have replaced is taken to be its earlier output.
    let mut names = published.map_or(declared, |listing| listing.into_keys().collect());
    if let Ok(Provenance { outputs, measurements, .. }) = Provenance::read(&results_of(target)) {
        names.extend(outputs.into_keys().chain(measurements).chain([provenance::FILE.into()]));
    }
    remove(target, &names);
}

/// Removes files, and the folders that this empties.
fn remove<'a>(target: &str, names: impl IntoIterator<Item = &'a String>) {
    let folder = results_of(target);
    let paths: Vec<PathBuf> =
        names.into_iter().filter_map(|name| Some(folder.join(confined(name)?))).collect();
    for path in paths.iter().filter(|path| fs::remove_file(path).is_ok()) {
        let _ = path
            .ancestors()
            .skip(1)
            .take_while(|parent| parent.starts_with(&folder))
            .try_for_each(fs::remove_dir);
    }
}

//! Puts a target's files under `results/`, and takes them away. It removes only what it published.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use graphrun_cache::{Digest, Store};
use graphrun_graph::{FactId, Facts, Memo, Subject};

use super::journal;
use super::staging::StagedFile;
use crate::input::paths::{confined, results_of};
use crate::recipe::files::Listing;
use crate::recipe::target::{Artifact, Product};
use crate::results::provenance::{self, Provenance};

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
pub struct PendingChanges<'a> {
    target: &'a str,
    product: &'a Product,
    pub listing: Listing,
    /// The files that are absent or have other content.
    outdated: Vec<&'a str>,
    /// The files that were published before and are no longer.
    dropped: Listing,
}

impl<'a> PendingChanges<'a> {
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
            // It covers what was published before the snapshot was lost.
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

    /// A full disk changes nothing. A kill leaves no partial file, and no mix of old and new ones.
    pub fn apply(&self, origin: &str, store: &Store) -> Result<()> {
        if !self.any() {
            return Ok(());
        }
        let folder = results_of(self.target);
        let cannot = |name: &str| format!("cannot write {}", folder.join(name).display());
        let mut names = self.outdated.clone();
        // The provenance goes first and comes last, so that a folder that has one is complete.
        if self.listing.contains_key(provenance::FILE) {
            names.retain(|name| *name != provenance::FILE);
            names.push(provenance::FILE);
        }
        journal::enter(origin, self.target, &self.listing).with_context(|| cannot(""))?;
        let stage = |name: &&str| {
            StagedFile::write(&self.product.files[*name], store).with_context(|| cannot(name))
        };
        let staged = names.iter().map(stage).collect::<Result<Vec<_>>>()?;

        if names.len() > 1 {
            names.iter().rev().for_each(|name| _ = fs::remove_file(folder.join(name)));
        }
        remove_unaltered(self.target, &self.dropped);
        for (file, name) in staged.into_iter().zip(names) {
            file.publish(self.target, name)
                .inspect_err(|_| remove_unaltered(self.target, &self.listing))
                .with_context(|| cannot(name))?;
        }
        Ok(())
    }
}

/// Removes those of a target's published files that nobody has changed since.
pub fn remove_unaltered(target: &str, published: &Listing) {
    let unaltered = |name: &&String| {
        Digest::of_file(&results_of(target).join(name))
            .is_ok_and(|digest| digest == published[*name].digest)
    };
    remove(target, published.keys().filter(unaltered));
}

/// Takes away all that could pass for a result of a target that has failed. A file that graphrun
/// cannot show to be its own is renamed instead of removed; the new paths are returned.
pub fn withdraw(target: &str, published: Option<Listing>, declared: Vec<String>) -> Vec<PathBuf> {
    let folder = results_of(target);
    let mut suspects = if published.is_some() { Vec::new() } else { declared };
    let mut published = published.unwrap_or_default();
    if let Ok(Provenance { outputs, mut measurements, .. }) = Provenance::read(&folder) {
        measurements.retain(|name| !published.contains_key(name));
        remove(target, [provenance::FILE.into()].iter().chain(&measurements));
        published.extend(outputs.into_iter().map(|(name, digest)| (name, digest.into())));
    }
    remove_unaltered(target, &published);
    suspects.extend(published.into_keys());
    suspects.iter().filter_map(|name| rename_as_stale(&folder.join(confined(name)?))).collect()
}

fn rename_as_stale(path: &Path) -> Option<PathBuf> {
    let mut renamed = path.with_added_extension("stale");
    while renamed.symlink_metadata().is_ok() {
        renamed.add_extension("stale");
    }
    fs::rename(path, &renamed).ok().map(|()| renamed)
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

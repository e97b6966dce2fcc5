//! Puts a target's files under `results/`.

use std::fs;

use anyhow::{Context, Result, ensure};
use graphrun_cache::Store;
use graphrun_graph::{FactId, Facts, Memo, Subject};

use super::ledger;
use super::ownership::{self, EarlierFiles, PublishedName};
use super::staging::StagedFile;
use crate::input::file_names::name_to_text;
use crate::input::paths::{confined, published_path, results_of};
use crate::recipe::context::RunContext;
use crate::recipe::files::Listing;
use crate::recipe::target::{Artifact, Product};
use crate::results::provenance;

/// Returns the files that a memo says were published.
pub fn listing(memo: &Memo, facts: &Facts) -> Listing {
    let folder = results_of(&memo.name);
    let entry = |id: &FactId| match facts.get(*id) {
        (Subject::File(path), Some(content)) => {
            Some((name_to_text(path.strip_prefix(&folder).ok()?), content))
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
    earlier: EarlierFiles<'a>,
    /// The files that are absent or have other content.
    outdated: Vec<&'a str>,
    /// The files that were published before and are not in the product.
    dropped: Vec<String>,
}

impl<'a> PendingChanges<'a> {
    pub fn new(
        target: &'a str,
        product: &'a Product,
        mut earlier: EarlierFiles<'a>,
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
            let present = facts.observe(Subject::File(published_path(target, name)));
            if present.ok().and_then(|(_, content)| content) != Some(listing[name]) {
                outdated.push(name.as_str());
            }
        }
        let is_dropped =
            |name: &&str| !listing.contains_key(*name) && !published_path(target, name).is_dir();
        let dropped = earlier.names().filter(is_dropped).map(String::from).collect();
        earlier.include(&listing);
        Ok(Self { target, product, listing, earlier, outdated, dropped })
    }

    pub fn any(&self) -> bool {
        !self.outdated.is_empty() || !self.dropped.is_empty()
    }

    /// Returns the facts that will hold once the changes are applied.
    pub fn facts(&self, facts: &Facts) -> Vec<FactId> {
        self.listing
            .iter()
            .map(|(name, content)| facts.written(published_path(self.target, name), *content))
            .collect()
    }

    /// Puts the files into the store instead. In a dry run, other targets read them from there.
    pub fn store_only(&self, store: &Store) -> Result<()> {
        for name in &self.outdated {
            if let Artifact::Bytes(bytes) = &self.product.files[*name] {
                store.put_blob(bytes)?;
            }
        }
        Ok(())
    }

    /// Publishes the product. If the disk is full, nothing changes. If graphrun is killed, no file
    /// is left half written, and old files are not mixed with new ones.
    pub fn apply(&self, run: &RunContext) -> Result<()> {
        if !self.any() {
            return Ok(());
        }
        let (target, &RunContext { origin, store, progress, .. }) = (self.target, run);
        let cannot =
            |name: &str| format!("cannot write {}", published_path(target, name).display());
        let mut names = self.outdated.clone();
        // The provenance goes first and comes last, so that a folder that has one is complete.
        if self.listing.contains_key(provenance::FILE) {
            names.retain(|name| *name != provenance::FILE);
            names.push(provenance::FILE);
        }
        ledger::enter(origin, target, &self.listing).with_context(|| cannot(""))?;
        let stage = |name: &&str| {
            StagedFile::write(&self.product.files[*name], store).with_context(|| cannot(name))
        };
        let staged = names.iter().map(stage).collect::<Result<Vec<_>>>()?;

        for name in names.iter().rev() {
            self.earlier.save_if_edited(name, progress)?;
            if names.len() > 1 {
                let _ = fs::remove_file(published_path(target, name));
            }
        }
        self.dropped.iter().for_each(|name| self.earlier.withdraw(name, progress));
        for (file, name) in staged.into_iter().zip(names) {
            file.publish(target, name)
                .inspect_err(|_| self.undo())
                .with_context(|| cannot(name))?;
            PublishedName { origin, target, name }
                .mark(&published_path(target, name), self.listing[name].digest);
        }
        Ok(())
    }

    /// Removes the part of the product that is in place, after the rest could not be published.
    fn undo(&self) {
        let unedited = self.listing.keys().filter(|name| self.earlier.is_unedited(name));
        unedited.for_each(|name| ownership::remove(self.target, name));
    }
}

//! Puts a target's files under `results/`.

use std::fs;

use anyhow::{Context, Result, ensure};
use graphrun_graph::{Announcement, Snapshot, Subject};

use super::ownership::EarlierFiles;
use super::staging;
use crate::input::paths::{confined, published_path};
use crate::recipe::{Artifact, Listing, Product, RunContext};
use crate::results::provenance;

/// Makes a target's folder hold its product. Returns the product's files, and whether any file had to
/// change.
///
/// If the disk is full, nothing changes. If graphrun is killed, no file is left half written, and old
/// files are not mixed with new ones.
pub fn publish(
    product: &Product,
    mut earlier: EarlierFiles,
    snapshot: &Snapshot,
    &RunContext { origin, store, progress, .. }: &RunContext,
    is_read_only: bool,
) -> Result<(Listing, bool)> {
    let (target, mut listing, mut outdated) = (earlier.target, Listing::new(), Vec::new());
    let path = |name: &str| published_path(target, name);
    for (name, artifact) in &product.files {
        let is_plain = confined(name).as_ref() == Some(name);
        ensure!(is_plain, "{name:?} is not a plain path inside results/{target}");
        let present =
            snapshot.facts.observe(Subject::File(path(name))).ok().and_then(|(_, found)| found);
        let content = *listing.entry(name.clone()).or_insert(artifact.content());
        outdated.extend((present != Some(content)).then_some(name.as_str()));
    }
    earlier.include(&listing);
    let is_dropped = |name: &&str| !listing.contains_key(*name) && !path(name).is_dir();
    let dropped = Vec::from_iter(earlier.names().filter(is_dropped));
    let has_changes = !outdated.is_empty() || !dropped.is_empty();
    if is_read_only || !has_changes {
        // In a read-only run, other targets read the new files from the store.
        for name in outdated {
            if let Artifact::Bytes(bytes) = &product.files[name] {
                store.put_blob(bytes)?;
            }
        }
        return Ok((listing, has_changes));
    }

    // The provenance goes first and comes last, so that a folder that has one is complete.
    if listing.contains_key(provenance::FILE) {
        outdated.retain(|name| *name != provenance::FILE);
        outdated.push(provenance::FILE);
    }
    let cannot = |name: &str| format!("cannot write {}", path(name).display());
    snapshot
        .announce(&Announcement {
            origin: origin.into(),
            target: target.into(),
            files: listing.clone(),
        })
        .with_context(|| cannot(""))?;
    let stage =
        |name: &&str| staging::write(&product.files[*name], store).with_context(|| cannot(name));
    let staged = outdated.iter().map(stage).collect::<Result<Vec<_>>>()?;
    for name in outdated.iter().rev() {
        earlier.save_if_edited(name, progress)?;
        if outdated.len() > 1 {
            let _ = fs::remove_file(path(name));
        }
    }
    dropped.iter().for_each(|name| earlier.withdraw(name, progress));
    for (file, name) in staged.into_iter().zip(outdated) {
        if let Err(error) = staging::publish(file, target, name) {
            // A part of the product must not pass for the whole.
            listing.keys().for_each(|name| _ = earlier.remove_if_unedited(name));
            return Err(error).context(cannot(name));
        }
        earlier.mark(name, listing[name].digest);
    }
    Ok((listing, true))
}

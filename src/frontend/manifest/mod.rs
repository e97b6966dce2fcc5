//! The front end for graphrun's own manifest, `graphrun.toml` or `graphrun.json`.

mod arguments;
pub(super) mod checks;
mod json_schema;
mod kernel;
mod launches;
mod locate;
mod names;
mod operation;
mod program;
mod reader;
mod resolve;
mod schema;
mod settings;
mod spec;
mod step;
mod sweep;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::frontend::ck::CkTable;
use crate::input::paths::check_target_name;
use crate::input::{Choices, Document, Place, pattern, refusal, suggestion};
use crate::recipe::{Files, Target};
use crate::sweep::FileName;
use crate::targets::kernel::RegistryFolders;
pub use json_schema::json_schema;
pub use locate::{find, project_root, read};
pub use resolve::Resolved;
use schema::Manifest;

/// Returns a manifest with its targets written out, and the place that leads to each of its values.
fn parse(files: &Files, document: &Arc<Document>) -> Result<(Manifest, Place)> {
    // A manifest that can be read as it stands has nothing to resolve, and may be very large.
    if let Ok(manifest) = document.parse_toml_or_json() {
        return Ok((manifest, document.root()));
    }
    let root = resolve::resolve(files, document)?.root;
    Ok((root.read()?, root.places()))
}

/// Returns a manifest as it would be written without includes, templates, matrices and products.
pub fn written_out(files: &Files, document: &Arc<Document>) -> Result<Resolved> {
    let resolved = resolve::resolve(files, document)?;
    // Reading settles which of a matrix's numbers are text.
    resolved.root.read::<Manifest>().map(|_| resolved)
}

pub fn ck_table(files: &Files, document: &Arc<Document>) -> Result<CkTable> {
    Ok(parse(files, document)?.0.ck)
}

/// The folders in which the current folder's manifest finds kernels by name.
pub fn registry(files: &Files) -> Result<RegistryFolders> {
    let Some(document) = read(files)? else { return Ok(RegistryFolders::default()) };
    let (manifest, root) = parse(files, &document)?;
    Ok(RegistryFolders::new(in_library(&manifest.library.folders, &root, "folders")))
}

/// The paths under one key of the `[library]` table, each with its place.
fn in_library(paths: &[String], root: &Place, key: &str) -> Vec<FileName> {
    reader::listed_files(paths, root.at("library").at(key))
}

/// Returns every target of a manifest.
pub fn lower(files: &Files, document: &Arc<Document>, choices: &Choices) -> Result<Vec<Target>> {
    let (manifest, root) = parse(files, document)?;
    if let Some(folder) = document.path.parent().filter(|folder| *folder != Path::new("")) {
        return Err(refusal(format!(
            "a manifest's paths are relative to its folder, so work there: graphrun -C {} ...",
            folder.display()
        )));
    }
    let mut lowered = Lowered { root: &root, targets: Vec::new(), names: HashSet::new() };
    let mut settable = BTreeSet::new();
    for (name, table) in manifest.fetch {
        lowered.add("fetch", name, |name, place| table.lower(name, place))?;
    }
    let registry =
        Arc::new(RegistryFolders::new(in_library(&manifest.library.folders, &root, "folders")));
    let packs = in_library(&manifest.library.packs, &root, "packs");
    for (name, mut table) in manifest.kernel {
        if choices.unchecked {
            (table.check, table.reference) = Default::default();
        }
        settable.extend(names::settable(&table));
        lowered.add("kernel", name, |name, place| {
            kernel::lower(name, table, &place, choices, &registry, &packs)
        })?;
    }
    for (name, mut table) in manifest.program {
        if choices.unchecked {
            (table.check, table.reference) = Default::default();
        }
        lowered.add("program", name, |name, place| {
            program::lower(name, table, place, choices, &mut settable)
        })?;
    }
    for (name, table) in manifest.step {
        lowered.add("step", name, |name, place| step::lower(name, table, place))?;
    }
    if let Some((name, _)) = choices.set.iter().find(|(name, _)| !settable.contains(name)) {
        return Err(refusal(format!(
            "--set {name}: no target has such a variable{}",
            suggestion(name, settable.iter().map(String::as_str))
        )));
    }
    expand_patterns(&mut lowered.targets);
    Ok(lowered.targets)
}

/// The targets that are lowered so far.
struct Lowered<'a> {
    root: &'a Place,
    targets: Vec<Target>,
    names: HashSet<String>,
}

impl Lowered<'_> {
    fn add(
        &mut self,
        kind: &str,
        name: String,
        lower: impl FnOnce(String, Place) -> Result<Target>,
    ) -> Result<()> {
        let place = self.root.at(kind).at(&name);
        check_target_name(&name).map_err(|cause| place.error(cause))?;
        if self.names.contains(&name) {
            return Err(place.error(format!(
                "another target is named `{name}` too, and only one can publish results/{name}"
            )));
        }
        // A line of a template may be wrong for only one of the targets that share it.
        let is_shared = place.has_moved_parts();
        let target = lower(name.clone(), place).map_err(|error| match is_shared {
            true => refusal(format!("in the target `{name}`: {error:#}")),
            false => error,
        })?;
        self.targets.push(target);
        self.names.insert(name);
        Ok(())
    }
}

/// Makes a target that reads `results/PATTERN` need every other target whose name matches. A pattern
/// that matches none stays, and is reported like a misspelt name.
fn expand_patterns(targets: &mut [Target]) {
    for index in 0..targets.len() {
        if !targets[index].needs.iter().any(|(name, _)| pattern::is_pattern(name)) {
            continue;
        }
        let (own, mut needs) = (&targets[index], Vec::new());
        let others = targets.iter().map(|target| &*target.name).filter(|name| *name != own.name);
        for (written, place) in &own.needs {
            let names = pattern::matching(written, others.clone());
            needs.extend(names.iter().map(|&name| (name.into(), place.clone())));
            needs.extend(names.is_empty().then(|| (written.clone(), place.clone())));
        }
        targets[index].needs = needs;
    }
}

//! The front end for graphrun's own manifest, `graphrun.toml` or `graphrun.json`.

mod arguments;
mod baselines;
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

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::frontend::ck::CkTable;
use crate::input::{Choices, Definition, Document, Place, pattern, refusal, suggestion};
use crate::recipe::{Files, Target};
use crate::sweep::FileName;
use crate::targets::kernel::RegistryFolders;
pub use json_schema::json_schema;
pub use locate::{find, project_root, read};
pub use resolve::Resolved;
use schema::Manifest;

/// Returns a manifest with its targets written out, and the place that leads to each of its values.
fn parse(files: &Files, document: &Arc<Document>) -> Result<(Manifest, Place)> {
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
    Ok(RegistryFolders::new(in_registry(&manifest.registry.folders, &root, "folders")))
}

/// The paths under one key of the `[registry]` table, each with its place.
fn in_registry(paths: &[String], root: &Place, key: &str) -> Vec<FileName> {
    reader::listed_files(paths, root.at("registry").at(key))
}

/// Returns every target of a manifest, and the definition of each.
pub fn lower(
    files: &Files,
    document: &Arc<Document>,
    choices: &Choices,
) -> Result<(Vec<Target>, Vec<Definition>)> {
    let resolved = resolve::resolve(files, document)?;
    let manifest = resolved.root.read()?;
    if let Some(folder) = document.path.parent().filter(|folder| *folder != Path::new("")) {
        return Err(refusal(format!(
            "a manifest's paths are relative to its folder, so work there: graphrun -C {} ...",
            folder.display()
        )));
    }
    let mut settable = BTreeSet::new();
    let mut targets = lower_tables(manifest, &resolved.root.places(), choices, &mut settable)?;
    if targets.is_empty() {
        return Err(refusal(format!(
            "{} defines no target; add a table such as [kernel.NAME], of which `graphrun init demo` writes an example",
            document.path.display()
        )));
    }
    if let Some((name, _)) = choices.set.iter().find(|(name, _)| !settable.contains(name)) {
        return Err(refusal(format!(
            "--set {name}: no target has such a variable{}",
            suggestion(name, settable.iter().map(String::as_str))
        )));
    }
    let names = Vec::from_iter(targets.iter().map(|target| target.name.clone()));
    expand_patterns(&mut targets, &Vec::from_iter(names.iter().map(String::as_str)));
    let definitions = names.iter().map(|name| resolved.definition(name)).collect::<Result<_>>()?;
    Ok((targets, definitions))
}

/// Returns the targets that have these definitions, without parsing their manifest. `names` are those
/// of all its targets.
pub fn restore(
    files: &Files,
    definitions: &[&[u8]],
    names: &[&str],
    choices: &Choices,
) -> Result<Vec<Target>> {
    let open =
        |path: &Path| Ok(Document::unchecked(path, files.text(path)?.unwrap_or_default()).into());
    let Some(root) = Definition::join(definitions, open)? else { return Ok(Vec::new()) };
    let mut targets = lower_tables(root.read()?, &root.places(), choices, &mut BTreeSet::new())?;
    expand_patterns(&mut targets, names);
    Ok(targets)
}

/// Adds to `settable` the names that `--set` may have.
fn lower_tables(
    manifest: Manifest,
    root: &Place,
    choices: &Choices,
    settable: &mut BTreeSet<String>,
) -> Result<Vec<Target>> {
    let mut lowered = Lowered { root, targets: Vec::new() };
    for (name, table) in manifest.fetch {
        lowered.add("fetch", name, |name, place| table.lower(name, place))?;
    }
    let registry =
        Arc::new(RegistryFolders::new(in_registry(&manifest.registry.folders, root, "folders")));
    let packs = in_registry(&manifest.registry.packs, root, "packs");
    for (name, mut table) in manifest.kernel {
        if choices.unchecked {
            (table.check, table.reference, table.baseline) = Default::default();
        }
        lowered.add("kernel", name, |name, place| {
            kernel::lower(name, table, &place, choices, (&registry, &packs), settable)
        })?;
    }
    for (name, mut table) in manifest.program {
        if choices.unchecked {
            (table.check, table.reference, table.baseline) = Default::default();
        }
        lowered.add("program", name, |name, place| {
            program::lower(name, table, place, choices, settable)
        })?;
    }
    for (name, table) in manifest.step {
        lowered.add("step", name, |name, place| step::lower(name, table, place))?;
    }
    Ok(lowered.targets)
}

/// The targets that are lowered so far.
struct Lowered<'a> {
    root: &'a Place,
    targets: Vec<Target>,
}

impl Lowered<'_> {
    fn add(
        &mut self,
        kind: &str,
        name: String,
        lower: impl FnOnce(String, Place) -> Result<Target>,
    ) -> Result<()> {
        let place = self.root.at(kind).at(&name);
        // A line of a template may be wrong for only one of the targets that share it.
        let is_shared = place.has_moved_parts();
        let target = lower(name.clone(), place).map_err(|error| match is_shared {
            true => refusal(format!("in the target `{name}`: {error:#}")),
            false => error,
        })?;
        self.targets.push(target);
        Ok(())
    }
}

/// Makes a target that reads `results/PATTERN` need every other target whose name matches. A pattern
/// that matches none stays, and is reported like a misspelt name.
fn expand_patterns(targets: &mut [Target], all: &[&str]) {
    for target in targets
        .iter_mut()
        .filter(|target| target.needs.iter().any(|(name, _)| pattern::is_pattern(name)))
    {
        let others = all.iter().copied().filter(|name| *name != target.name);
        for (written, place) in std::mem::take(&mut target.needs) {
            let names = pattern::matching(&written, others.clone());
            target.needs.extend(names.iter().map(|&name| (name.into(), place.clone())));
            target.needs.extend(names.is_empty().then(|| (written.clone(), place.clone())));
        }
    }
}

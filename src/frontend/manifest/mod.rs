//! The front end for graphrun's own manifest, `graphrun.toml` or `graphrun.json`.

mod arguments;
pub(super) mod checks;
mod kernel;
mod launches;
mod names;
mod operation;
mod program;
mod reader;
mod schema;
mod settings;
mod spec;
mod step;
mod sweep;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::frontend::ck::CkTable;
use crate::input::paths::check_target_name;
use crate::input::{Choices, Document, Place, refusal, suggestion};
use crate::recipe::{Files, Target};
use crate::sweep::FileName;
use crate::targets::kernel::RegistryFolders;
use schema::Manifest;

const NAMES: [&str; 2] = ["graphrun.toml", "graphrun.json"];

/// The JSON Schema of a manifest. It uses draft 7, the latest that editors' TOML plug-ins read.
pub fn json_schema() -> schemars::Schema {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<Manifest>()
}

/// The path of the manifest in the current folder, if there is one.
pub fn find() -> Option<PathBuf> {
    NAMES.into_iter().map(PathBuf::from).find(|path| path.exists())
}

/// Reads the manifest in the current folder, if there is one.
pub fn read(files: &Files) -> Result<Option<Arc<Document>>> {
    for path in NAMES.map(Path::new) {
        if files.content(path)?.is_some() {
            return files.document(path).map(Some);
        }
    }
    Ok(None)
}

pub fn ck_table(document: &Document) -> Result<CkTable> {
    Ok(document.parse_toml_or_json::<Manifest>()?.ck)
}

/// The folders in which the current folder's manifest finds kernels by name.
pub fn registry(files: &Files) -> Result<RegistryFolders> {
    let Some(document) = read(files)? else { return Ok(RegistryFolders::default()) };
    let manifest: Manifest = document.parse_toml_or_json()?;
    Ok(RegistryFolders::new(in_library(&manifest.library.folders, &document.root(), "folders")))
}

/// The paths under one key of the `[library]` table, each with its place.
fn in_library(paths: &[String], root: &Place, key: &str) -> Vec<FileName> {
    FileName::listed(paths, root.at("library").at(key))
}

/// Returns every target of a manifest.
pub fn lower(document: &Arc<Document>, choices: &Choices) -> Result<Vec<Target>> {
    let (manifest, root): (Manifest, _) = (document.parse_toml_or_json()?, document.root());
    if let Some(folder) = document.path.parent().filter(|folder| *folder != Path::new("")) {
        return Err(refusal(format!(
            "a manifest's paths are relative to its folder, so work there: graphrun -C {} ...",
            folder.display()
        )));
    }
    let mut taken = HashSet::new();
    let mut place_of = |kind: &str, name: &String| -> Result<Place> {
        let place = root.at(kind).at(name);
        check_target_name(name).map_err(|cause| place.error(cause))?;
        match taken.insert(name.clone()) {
            true => Ok(place),
            false => Err(place.error(format!(
                "another target is named `{name}` too, and only one can publish results/{name}"
            ))),
        }
    };
    let (mut targets, mut settable) = (Vec::new(), BTreeSet::new());
    for (name, table) in manifest.fetch {
        let place = place_of("fetch", &name)?;
        targets.push(table.lower(name, place)?);
    }
    let registry =
        Arc::new(RegistryFolders::new(in_library(&manifest.library.folders, &root, "folders")));
    let packs = in_library(&manifest.library.packs, &root, "packs");
    for (name, mut table) in manifest.kernel {
        if choices.unchecked {
            (table.check, table.reference) = Default::default();
        }
        settable.extend(names::settable(&table));
        let place = place_of("kernel", &name)?;
        targets.push(kernel::lower(name, table, &place, choices, &registry, &packs)?);
    }
    for (name, mut table) in manifest.program {
        if choices.unchecked {
            (table.check, table.reference) = Default::default();
        }
        let place = place_of("program", &name)?;
        targets.push(program::lower(name, table, place, choices, &mut settable)?);
    }
    for (name, table) in manifest.step {
        let place = place_of("step", &name)?;
        targets.push(step::lower(name, table, place)?);
    }
    if let Some((name, _)) = choices.set.iter().find(|(name, _)| !settable.contains(name)) {
        return Err(refusal(format!(
            "--set {name}: no target has such a variable{}",
            suggestion(name, settable.iter().map(String::as_str))
        )));
    }
    Ok(targets)
}

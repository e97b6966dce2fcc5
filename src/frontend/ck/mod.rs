//! The front end for Collective Knowledge (CK) programs, which lowers a `.cm/meta.json` to a target.
//!
//! `format` reads CK's files, and `providers` finds what a program depends on. `pipeline` translates
//! each stage of one variant into an action, and `runner` offers the variants to the sweep.

mod format;
mod pipeline;
mod program;
mod providers;
mod random;
mod recipe;
mod runner;
mod table;
mod with;

use std::sync::Arc;

use anyhow::Result;

use self::format::{Entry, Meta};
use self::program::CkProgram;
use self::providers::DeclaredProvider;
pub use self::table::CkTable;
use crate::frontend::manifest;
use crate::input::{Choices, Document, options, paths, refusal, suggestion};
use crate::recipe::{Files, Recipe, Target};

/// Whether a file is meant as a CK manifest, even if it cannot be parsed.
pub fn recognises(document: &Document) -> bool {
    let Document { path, text, .. } = document;
    path.ends_with(".cm/meta.json")
        || (!document.is_toml()
            && !path.ends_with("graphrun.json")
            && text.contains("\"run_cmds\""))
}

/// Returns the program's target, preceded by the targets of `graphrun.toml` that it needs.
pub fn lower(files: &Files, document: &Arc<Document>, choices: &Choices) -> Result<Vec<Target>> {
    let own_manifest = manifest::read(files)?;
    let program = read(files, document, own_manifest.as_ref(), choices)?;
    let name = program.entry.name.clone();
    paths::check_target_name(&name).map_err(refusal)?;

    let needs = program.needed_targets();
    let mut candidates = match own_manifest.filter(|_| !needs.is_empty()) {
        Some(own_manifest) => manifest::lower(files, &own_manifest, &Choices::default())?.0,
        None => Vec::new(),
    };
    let recipe: Box<dyn Recipe> = match (choices.ck.with, options(&choices.search).first()) {
        (Some(with), _) => with::recipe(program, with)?,
        (None, _) if choices.search.flush_cache => {
            return Err(refusal(
                "--flush-cache is for kernels, so a CK program takes it only with --with",
            ));
        }
        (None, Some(option)) if !program.is_tuned() => {
            return Err(refusal(format!(
                "{option} steers a search, so a CK program takes it only with --tune or --with"
            )));
        }
        (None, _) => Box::new(program),
    };
    let mut targets = vec![Target { name, needs, recipe }];
    let is_needed = |targets: &[Target], candidate: &Target| {
        targets.iter().flat_map(|target| &target.needs).any(|(name, _)| *name == candidate.name)
    };
    while let Some(position) =
        candidates.iter().position(|candidate| is_needed(&targets, candidate))
    {
        let needed = candidates.swap_remove(position);
        if targets.iter().any(|target| target.name == needed.name) {
            return Err(refusal(format!(
                "the program and a target of graphrun.toml would both publish results/{}; rename the target",
                needed.name
            )));
        }
        targets.insert(0, needed);
    }
    Ok(targets)
}

fn read(
    files: &Files,
    document: &Arc<Document>,
    own_manifest: Option<&Arc<Document>>,
    choices: &Choices,
) -> Result<CkProgram> {
    let (meta, place): (Meta, _) = (document.parse_json()?, document.root());
    if meta.run_cmds.is_empty() {
        return Err(place.error("this has no `run_cmds`, so it is not a CK program that can run"));
    }
    if let Some(name) =
        choices.ck.command.as_ref().filter(|name| !meta.run_cmds.contains_key(*name))
    {
        let hint = suggestion(name, meta.run_cmds.keys().map(String::as_str));
        return Err(refusal(format!(
            "there is no command `{name}`{hint}{}",
            meta.command_options()
        )));
    }
    let mut settings = own_manifest
        .map(|document| manifest::ck_table(files, document))
        .transpose()?
        .unwrap_or_default();
    let settings_place = own_manifest.unwrap_or(document).root().at("ck");
    let providers = std::mem::take(&mut settings.provider).into_iter().map(|(name, table)| {
        DeclaredProvider::new(settings_place.at("provider").at(&name), name, table)
    });
    Ok(CkProgram {
        providers: providers.collect::<Result<_>>()?,
        meta,
        raw: document.parse_json()?,
        place,
        entry: Entry::of_manifest(&document.path)?,
        choices: choices.clone(),
        settings,
        settings_place,
    })
}

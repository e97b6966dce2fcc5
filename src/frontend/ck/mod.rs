//! Collective Knowledge programs: a `.cm/meta.json` lowered to a target. See docs/reference/ck.md.

mod build;
mod builtin;
mod compare;
mod dataset;
mod environment;
mod hook;
mod library;
mod meta;
mod program;
mod provider;
mod publish;
mod query;
mod random;
mod recipe;
mod repository;
mod run;
mod site;
mod stage;
mod stand_in;
mod template;
mod tree;
mod usage;
mod validate;
mod watch;
mod workshop;

use std::sync::Arc;

use anyhow::Result;

use crate::frontend::manifest;
use crate::input::choices::Choices;
use crate::input::document::Document;
use crate::input::error::refusal;
use crate::input::paths;
use crate::recipe::files::Files;
use crate::recipe::target::Target;
use program::Program;

/// Stands for a sandbox's folder until a command runs there, so that no key holds a real path.
const ROOT: &str = "/graphrun-sandbox";

/// Whether a file is meant as a CK program, however damaged.
pub fn recognises(document: &Document) -> bool {
    let Document { path, text } = document;
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    path.ends_with(".cm/meta.json")
        || (is_json && !path.ends_with("graphrun.json") && text.contains("\"run_cmds\""))
}

/// The program's target, after those of `graphrun.toml` that its providers come from.
pub fn lower(files: &Files, document: &Arc<Document>, choices: &Choices) -> Result<Vec<Target>> {
    let own_manifest = manifest::read(files)?;
    let program = Program::read(document, own_manifest.as_ref(), choices)?;
    let name = program.entry.name.clone();
    paths::check_target_name(&name).map_err(refusal)?;

    let needs = program.needed_targets();
    let mut spare = match own_manifest.filter(|_| !needs.is_empty()) {
        Some(own_manifest) => manifest::lower(&own_manifest, &Choices::default(), None)?,
        None => Vec::new(),
    };
    let recipe = match choices.ck.with {
        Some(usage) => stand_in::recipe(program, usage)?,
        None => recipe::of(program)?,
    };
    let mut targets = vec![Target { name, needs, recipe }];
    let is_needed = |targets: &[Target], candidate: &Target| {
        targets.iter().flat_map(|target| &target.needs).any(|(name, _)| *name == candidate.name)
    };
    while let Some(position) = spare.iter().position(|candidate| is_needed(&targets, candidate)) {
        let needed = spare.swap_remove(position);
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

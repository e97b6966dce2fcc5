//! The front end for Tensile's benchmark configs. A config becomes one kernel target that runs the
//! library's GEMM, directly or as the core of a contraction.

mod calling;
mod condition;
mod config;
mod convolution;
mod data_types;
mod fill;
mod fork;
#[cfg(test)]
mod fuzz;
mod globals;
mod indices;
mod notes;
mod problem;
mod problem_type;
mod range;
mod reports;
mod setting;
mod shape;
mod sizes;
mod solution;
#[cfg(test)]
mod tests;
mod workload;
mod yaml;

use std::sync::Arc;

use anyhow::Result;

use crate::input::paths::{MANIFESTS, check_target_name};
use crate::input::{Choices, Document, refusal};
use crate::recipe::Target;
use crate::sweep::Settings;
use crate::targets::kernel::KernelTarget;
use config::Config;
use globals::Globals;
use notes::Notes;
use workload::TensileWorkload;

/// Whether a file is meant as a Tensile config. graphrun reads no other YAML, so a file with that
/// extension is one even if it lacks the key that all configs have.
pub fn recognises(document: &Document) -> bool {
    const KEY: &str = "BenchmarkProblems";
    let Document { path, text, .. } = document;
    let is_key = |(at, _): (usize, &str)| {
        text[at + KEY.len()..].trim_start_matches(['"', '\'', ' ']).starts_with(':')
    };
    // A manifest may have a config in one of its strings.
    let is_manifest = || {
        MANIFESTS.iter().any(|name| path.ends_with(name)) || toml::de::DeTable::parse(text).is_ok()
    };
    ["yaml", "yml"].iter().any(|extension| document.has_extension(extension))
        || (text.match_indices(KEY).any(is_key) && !is_manifest())
}

pub fn lower(document: &Arc<Document>, choices: &Choices) -> Result<Vec<Target>> {
    let name = document.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    check_target_name(&name).map_err(|cause| refusal(format!("rename the file: {cause}")))?;
    let overrides = Globals::overrides(&choices.set).map_err(refusal)?;
    let mut notes = Notes::default();
    let config = Config::read(&document.text, &overrides, &mut notes)
        .map_err(|error| document.error(error.span, error.message))?;
    let settings = Settings {
        timing: config.globals.timing.clone(),
        failure_policy: config.globals.failure_policy,
        timings_only: true,
        no_finals: true,
        ..Settings::default()
    };
    let workload = Box::new(TensileWorkload { config, notes: notes.lines(document) });
    let recipe = Box::new(KernelTarget { place: document.root(), workload, settings });
    Ok(vec![Target { name, needs: Vec::new(), recipe }])
}

//! Asks this machine's tools about themselves, as in `cc --version` and `pkg-config --libs`.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Plain, Subject};
use graphrun_kernels::is_secret_variable;

use crate::action::{Action, Tree};
use crate::frontend::ck::format::quoted;
use crate::input::name_to_text;
use crate::recipe::{Context, Files};

/// The start of the names of the user's variables that a question gets.
const VARIABLES: &str = "PKG_CONFIG_";

/// Returns what a command prints, or `None` if it fails.
pub fn ask(cx: &Context, words: &[&str]) -> Result<Option<String>> {
    cx.files.observe(Subject::Variables(VARIABLES.into()))?;
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        let name = name_to_text(name);
        if name.starts_with(VARIABLES) && !is_secret_variable(&name, &value) {
            variables.insert(name, quoted(&name_to_text(value)));
        }
    }
    let exports = String::from_iter(variables.iter().map(|(name, word)| format!("{name}={word} ")));
    let project = cx.files.anchors()?.project;
    // A trace moves with its project, but a path in a variable does not.
    let key = Key::new(Kind::Post, "ck question 1")
        .content("pkg-config's variables", Digest::of(&exports))
        .text("a variable names the project's folder", exports.contains(&project));
    let words = words.iter().map(|word| word.to_string()).collect();
    let mut action = Action::new(&cx.files, key, words, Default::default(), Tree::default())?;
    (action.name, action.uses_drivers) = (action.command_line(), true);

    // The variables may be paths from the project's folder.
    let script = format!("cd {} && {exports}{} 2>/dev/null", quoted(&project), action.name);
    let (_, Plain(printed)) = action.demand(cx, |runs| {
        runs.action.words = vec!["/bin/sh".into(), "-c".into(), script];
        let ending = runs.run()?;
        Ok(Plain(ending.status.success().then_some(ending.log)))
    })?;
    Ok(printed)
}

/// Returns the first of these programs that is on `PATH`.
pub fn first_program<'a>(files: &Files, names: &[&'a str]) -> Result<Option<&'a str>> {
    let folders = files.search_path(&Default::default())?;
    for name in names {
        if files.find_program(&folders, name)?.is_some() {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

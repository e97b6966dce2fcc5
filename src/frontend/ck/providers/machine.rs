//! Asks this machine's tools about themselves, as in `cc --version` and `pkg-config --libs`.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Outcome, Subject};
use graphrun_kernels::is_secret_variable;
use serde::{Deserialize, Serialize};

use crate::action::{Action, Tree};
use crate::frontend::ck::format::shell::quoted;
use crate::input::file_names::name_to_text;
use crate::recipe::context::Context;
use crate::recipe::files::Files;

/// The start of the names of the user's variables that a question gets.
const VARIABLES: &str = "PKG_CONFIG_";

#[derive(Serialize, Deserialize)]
struct Answer(Option<String>);

impl Outcome for Answer {}

/// Returns what a command prints, or `None` if it fails.
pub fn ask(cx: &Context, words: &[&str]) -> Result<Option<String>> {
    let variables = Digest::of_value(&cx.files.observe(Subject::Variables(VARIABLES.into()))?);
    let key = Key::new(Kind::Post, "ck question 1").content("pkg-config's variables", variables);
    let words = words.iter().map(|word| word.to_string()).collect();
    let mut action = Action::new(&cx.files, key, words, Default::default(), Tree::default())?;
    (action.name, action.uses_drivers) = (action.command_line(), true);

    // The variables' values stay out of the key. They may be paths from the project's folder.
    let mut script = format!("cd {} &&", quoted(&cx.files.anchors()?.project));
    for (name, value) in std::env::vars_os() {
        let name = name_to_text(name);
        if name.starts_with(VARIABLES) && !is_secret_variable(&name, &value) {
            script += &format!(" {name}={}", quoted(&name_to_text(value)));
        }
    }
    script += &format!(" {} 2>/dev/null", action.command_line());
    let (_, Answer(printed)) = action.demand(cx, |runs| {
        runs.action.words = vec!["/bin/sh".into(), "-c".into(), script];
        let ending = runs.run()?;
        Ok(Answer(ending.status.success().then_some(ending.log)))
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

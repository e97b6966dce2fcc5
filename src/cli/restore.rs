//! `graphrun restore`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::log::history_of_one;
use super::output::answer;
use super::subfolder::RelativeArgs;
use crate::action::command_line;
use crate::input::Exit;
use crate::input::paths::{RESULTS, manifest_in};
use crate::inspect::restore::{Restored, restore};
use crate::results::history::PastRun;
use crate::results::{counted, listed};

/// Writes the manifest and the sources of an earlier run into a folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun restore results/blur --at 3f9a1c -o ../blur-before")]
pub struct RestoreArgs {
    /// The target, as in results/NAME
    #[arg(value_name = "TARGET")]
    target: String,

    /// The id of the run, as `log` shows it, or its first characters
    #[arg(long, value_name = "ID")]
    at: String,

    /// The folder to write to; no file in it is overwritten
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

impl RestoreArgs {
    pub fn relative_args(&mut self) -> RelativeArgs<'_> {
        RelativeArgs {
            goals: std::slice::from_mut(&mut self.target),
            paths: vec![&mut self.output],
        }
    }

    pub fn run(&self, json: bool) -> Result<Exit> {
        let (target, series) = history_of_one(std::slice::from_ref(&self.target))?;
        let matching = series.ids().enumerate().filter(|(_, id)| id.starts_with(&self.at));
        let position = match Vec::from_iter(matching)[..] {
            [(position, _)] => position,
            [] => bail!(
                "{RESULTS}/{target} has no run `{}`; `graphrun log {RESULTS}/{target}` lists its runs",
                self.at
            ),
            _ => bail!("several ids start with `{}`; give more characters", self.at),
        };
        let run = PastRun::read(&series, position)
            .context("that run is damaged, or a later graphrun has stored it")?;
        let Restored { project, files, incomplete } = restore(&run, &series, &self.output)?;
        let folder = project.display().to_string();
        let goal = match manifest_in(&project) == Some(project.join(&run.manifest)) {
            true => format!("{RESULTS}/{target}"),
            false => run.manifest,
        };
        let words = ["graphrun", "make", "-C", &folder, &goal].map(String::from);
        let command = command_line(&[&words[..], &run.options].concat());
        let lacking = listed(
            "\nthe history does not keep large files or secrets, so put these back yourself: ",
            &incomplete,
            "",
        );
        let text = format!(
            "wrote {} to {folder}; to make them, run: {command}{lacking}",
            counted(files.len(), "file")
        );
        answer(
            json,
            &json!({ "ok": true, "id": run.id, "project": folder, "files": files, "incomplete": incomplete, "command": command }),
            text,
        )?;
        Ok(Exit::Done)
    }
}

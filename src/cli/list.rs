//! `graphrun list`.

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::json;

use super::output::{say, say_json};
use super::selection::Selection;
use crate::input::error::Exit;
use crate::results::text::table;

/// Lists the targets
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun list")]
pub struct ListArgs {
    #[command(flatten)]
    selection: Selection,
}

impl ListArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let (project, wanted) = self.selection.load()?;
        let targets = wanted.iter().map(|&index| &project.targets[index]).map(|target| {
            let needs: IndexSet<_> = target.needs.iter().map(|(name, _)| name.as_str()).collect();
            (&target.name, target.recipe.kind(), Vec::from_iter(needs))
        });
        if json {
            let targets: Vec<_> = targets
                .map(|(name, kind, needs)| json!({ "name": name, "kind": kind, "needs": needs }))
                .collect();
            say_json(&json!({ "targets": targets }))?;
        } else {
            let needing = |needs: Vec<&str>| {
                if needs.is_empty() { String::new() } else { format!("needs {}", needs.join(", ")) }
            };
            let rows: Vec<_> = targets
                .map(|(name, kind, needs)| {
                    vec![format!("results/{name}"), kind.into(), needing(needs)]
                })
                .collect();
            say(table("", &rows))?;
        }
        Ok(Exit::Done)
    }
}

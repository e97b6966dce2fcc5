//! `graphrun plan`.

use anyhow::Result;
use graphrun_graph::Facts;

use super::output::{say, say_json};
use super::selection::Selection;
use crate::input::Exit;
use crate::recipe::{CkCommand, Files, Plan};
use crate::results::table;

/// Counts the variants and problems, and lists what must be installed; runs nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun plan config.yaml --json")]
pub struct PlanArgs {
    #[command(flatten)]
    pub selection: Selection,
}

impl PlanArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let (facts, mut plan) = (Facts::default(), Plan::default());
        for target in self.selection.wanted()? {
            target.recipe.plan(&Files::new(&facts), &mut plan)?;
        }
        if json {
            return say_json(&plan).map(|()| Exit::Done);
        }
        let mut rows =
            vec![["sweep", "permutations", "valid", "problems"].map(String::from).to_vec()];
        rows.extend(plan.sweeps.iter().map(|sweep| {
            vec![
                sweep.name.clone(),
                sweep.permutations.to_string(),
                sweep.valid.to_string(),
                sweep.problems.to_string(),
            ]
        }));
        say(if plan.sweeps.is_empty() { "no sweeps".into() } else { table("", &rows) })?;
        for CkCommand { name, dataset_tags, datasets } in &plan.commands {
            say(match (&dataset_tags[..], &datasets[..]) {
                ([], _) => format!("command {name}"),
                (tags, []) => format!("command {name}: no dataset has the tags {}", tags.join(",")),
                (_, datasets) => format!("command {name}: datasets {}", datasets.join(", ")),
            })?;
        }
        for need in &plan.needs {
            say(format!(
                "needs {}: {}",
                need.name,
                if need.found { "found" } else { "not found" }
            ))?;
        }
        Ok(Exit::Done)
    }
}

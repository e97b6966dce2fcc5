//! `graphrun list`.

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::json;

use super::output::answer;
use super::selection::Selection;
use crate::input::Exit;
use crate::results::table;

/// Lists the targets
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun list")]
pub struct ListArgs {
    #[command(flatten)]
    selection: Selection,
}

impl ListArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let (mut objects, mut rows) = (Vec::new(), Vec::new());
        for target in self.selection.wanted()? {
            let needs: IndexSet<_> = target.needs.iter().map(|(name, _)| name.as_str()).collect();
            let (name, kind, needs) = (&target.name, target.recipe.kind(), Vec::from_iter(needs));
            objects.push(json!({ "name": name, "kind": kind, "needs": needs }));
            let needs = (!needs.is_empty()).then(|| format!("needs {}", needs.join(", ")));
            rows.push(vec![format!("results/{name}"), kind.into(), needs.unwrap_or_default()]);
        }
        answer(json, &json!({ "targets": objects }), table("", &rows))?;
        Ok(Exit::Done)
    }
}

//! `graphrun list`.

use anyhow::{Context, Result, ensure};
use graphrun_graph::Facts;
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::json;
use toml::ser::ValueSerializer;

use super::output::answer;
use super::selection::Selection;
use crate::frontend::manifest;
use crate::input::{Exit, Form, Node, Scalar};
use crate::make::is_manifest;
use crate::recipe::{Files, Target};
use crate::results::table;

/// Lists the targets
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  graphrun list\n  graphrun list results/add_f32 --resolved")]
pub struct ListArgs {
    /// Prints the targets' keys, with templates, matrices and products written out
    #[arg(long)]
    resolved: bool,

    #[command(flatten)]
    pub selection: Selection,
}

impl ListArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        if self.resolved {
            return self.print_resolved(json);
        }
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

    fn print_resolved(&self, json: bool) -> Result<Exit> {
        let (targets, facts) = (self.selection.named()?, Facts::default());
        let (files, origin) = (Files::new(&facts), self.selection.request()?.goals.origin()?);
        let document = files.document(&origin)?;
        ensure!(
            is_manifest(&document),
            "--resolved is for manifests, and {} is none",
            origin.display()
        );
        let manifest = manifest::written_out(&files, &document)?;
        let (mut objects, mut tables) = (Vec::new(), Vec::new());
        for Target { name, .. } in &targets {
            let (kind, table) = manifest.target(name).context("the manifest has just changed")?;
            objects.push(json!({ "name": name, "kind": kind, "resolved": table }));
            tables.push(as_toml(kind, name, table)?);
        }
        answer(json, &json!({ "targets": objects }), tables.join("\n\n"))?;
        Ok(Exit::Done)
    }
}

/// Writes a target's table. Each key names its file, since its paths are relative to that.
fn as_toml(kind: &str, name: &str, table: &Node) -> Result<String> {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    let name = if is_bare { name.into() } else { json!(name).to_string() };
    let mut text = format!("[{kind}.{name}]");
    for (key, value) in table.parts() {
        if !matches!(value.form, Form::Scalar(Scalar::Null)) {
            text += &format!("\n{key} = ");
            value.serialize(ValueSerializer::new(&mut text))?;
            text += &format!("  # {}", value.place.file().display());
        }
    }
    Ok(text)
}

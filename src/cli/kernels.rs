//! `graphrun kernels`.

use anyhow::Result;
use graphrun_graph::Facts;
use graphrun_kernels::{Definition, Index, tidy_path};
use serde_json::json;

use super::output::{say, say_json};
use super::selection::Selection;
use crate::frontend::manifest;
use crate::input::Exit;
use crate::make::{MakeRequest, ReadOnlySession};
use crate::recipe::{Files, Progress, tell};
use crate::results::table;

/// Lists the kernels that a target can use by name, fetching their folders if need be
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun kernels gemm")]
pub struct KernelsArgs {
    /// Lists only the kernels whose names contain this text
    #[arg(value_name = "TEXT")]
    filter: Option<String>,

    /// Forbids use of the network
    #[arg(long)]
    offline: bool,
}

impl KernelsArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let facts = Facts::default();
        let files = Files::new(&facts);
        let folders = manifest::registry(&files)?;
        let needs: Vec<_> = folders.needs().map(|(name, _)| name).collect();
        if needs.is_empty() {
            return self.list(folders.index(&files)?, json);
        }
        let request = MakeRequest { offline: self.offline, ..Selection::default().request()? };
        let progress = Progress::new(false, None);
        ReadOnlySession::after(needs, &request, &progress, |session| {
            progress.finish();
            session.require_all()?;
            self.list(folders.index(&session.context("kernels").files)?, json)
        })
    }

    fn list(&self, index: &Index, json: bool) -> Result<Exit> {
        let wanted =
            || index.all().filter(|(name, _)| name.contains(self.filter.as_deref().unwrap_or("")));
        let definitions =
            wanted().flat_map(|(name, all)| all.iter().map(move |definition| (name, definition)));
        let file =
            |definition: &Definition| tidy_path(&definition.file).to_string_lossy().into_owned();
        let clashes: Vec<_> =
            wanted().filter_map(|(name, _)| Some(index.find(name).err()?.to_string())).collect();
        if json {
            let object = |(name, definition): (_, &Definition)| json!({ "name": name, "file": file(definition), "line": definition.line, "bundled": definition.is_bundled() });
            let kernels = Vec::from_iter(definitions.map(object));
            say_json(&json!({ "ok": clashes.is_empty(), "kernels": kernels, "clashes": clashes }))?;
        } else {
            let row = |(name, definition): (&str, &Definition)| {
                vec![name.into(), format!("{}:{}", file(definition), definition.line)]
            };
            let by_macro = index.named_by_macros().iter().filter(|_| self.filter.is_none());
            let by_macro =
                by_macro.map(|(name, kernel)| vec![format!("(named by {name})"), kernel.place()]);
            let rows = Vec::from_iter(definitions.map(row).chain(by_macro));
            say(if rows.is_empty() {
                "no kernel has such a name".into()
            } else {
                table("", &rows)
            })?;
        }
        clashes.iter().for_each(|clash| tell(format!("error: {clash}")));
        Ok(if clashes.is_empty() { Exit::Done } else { Exit::Refused })
    }
}

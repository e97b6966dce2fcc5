//! `graphrun export`.

use std::io::{self, Write};

use anyhow::Result;
use graphrun_graph::Facts;
use graphrun_tune::Space;

use super::output::write_stdout;
use super::selection::Selection;
use crate::input::{Exit, refusal};
use crate::recipe::{Files, Plan};
use crate::sweep::csv;

/// Lists the variants that meet a space's constraints, as CSV; needs no device
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun export tuning.json > space.csv")]
pub struct ExportArgs {
    #[command(flatten)]
    pub selection: Selection,
}

impl ExportArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let (facts, mut plan) = (Facts::default(), Plan::default());
        for target in self.selection.named()? {
            target.recipe.plan(&Files::new(&facts), &mut plan)?;
        }
        plan.spaces.retain(|space| !space.params().is_empty());
        let [space] = &plan.spaces[..] else {
            return Err(refusal(format!(
                "there are {} spaces to list; name a T1 file, or one target that has `tune.params` and one problem",
                plan.spaces.len()
            )));
        };
        write_stdout(|out| if json { write_json(space, out) } else { write_csv(space, out) })?;
        Ok(Exit::Done)
    }
}

fn write_csv(space: &Space, out: impl Write) -> io::Result<()> {
    let mut table = ::csv::Writer::from_writer(out);
    let mut write = |cells: Vec<String>| {
        table.write_record(cells).map_err(|error| match error.into_kind() {
            ::csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    write(space.params().iter().map(|param| csv::escape_formula(&param.name)).collect())?;
    (0..space.len()).try_for_each(|index| {
        write(space.point(index).iter().map(|value| csv::cell(Some(value))).collect())
    })?;
    table.flush()
}

/// Writes one variant at a time, since a whole space may not fit in memory.
fn write_json(space: &Space, mut out: impl Write) -> io::Result<()> {
    let names: Vec<_> = space.params().iter().map(|param| &param.name).collect();
    write!(out, "{{\"params\":{},\"configurations\":[", serde_json::to_string(&names)?)?;
    for index in 0..space.len() {
        write!(
            out,
            "{}{}",
            if index == 0 { "" } else { "," },
            serde_json::to_string(&space.point(index))?
        )?;
    }
    writeln!(out, "]}}")
}

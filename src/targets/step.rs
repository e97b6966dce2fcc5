//! A step: a command over declared inputs, such as a NumPy reference or a plot.

use anyhow::{Context as _, Result};
use graphrun_graph::{Key, Kind};

use super::script::Script;
use crate::action::Runs;
use crate::recipe::{Artifact, Context, Files, Listing, Plan, Product, Recipe};
use crate::results::indented;

pub struct Step {
    pub script: Script,
    /// The files and folders that the command writes, as relative paths inside its folder.
    pub outputs: Vec<String>,
}

/// Runs a script that must succeed, and stores these outputs.
pub fn execute(
    cx: &Context,
    script: &Script,
    runs: &mut Runs,
    outputs: &[String],
) -> Result<Listing> {
    let ran = script.run(runs)?;
    if !ran.status.success() {
        return Err(script.failure(&ran, outputs));
    }
    let mut listing = Listing::new();
    for output in outputs {
        let unwritten = || {
            format!(
                "{} did not write its output {output} ({}){}",
                script.quoted(),
                script.place.at("outputs").line(),
                script.explain(&ran.log, outputs)
            )
        };
        listing.extend(runs.collect(output)?.with_context(unwritten)?);
    }
    if !ran.log.is_empty() {
        cx.run.progress.note(format!("{} printed:\n{}", cx.name, indented("  ", &ran.log)));
    }
    Ok(listing)
}

impl Recipe for Step {
    fn kind(&self) -> &'static str {
        "step"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        let Self { script, outputs } = self;
        let key = Key::new(Kind::Post, "step 2").text("outputs", format!("{outputs:?}"));
        let action = script.action(&cx.files, key, script.tree(&cx.files, outputs)?)?;
        let (_, outputs) = action.demand(cx, |runs| execute(cx, script, runs, outputs))?;
        let files =
            outputs.into_iter().map(|(name, content)| (name, Artifact::Stored(content))).collect();
        Ok(Product { files, summary: String::new() })
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        self.script.plan(files, plan)
    }

    fn declared_outputs(&self) -> Vec<String> {
        self.outputs.clone()
    }
}

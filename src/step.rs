//! A step: a command over declared inputs, such as a NumPy reference or a plot.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use serde::{Deserialize, Serialize};

use crate::command::{Finished, Sandbox};
use crate::context::Context;
use crate::document::Place;
use crate::files::{Files, Listing};
use crate::output::indented;
use crate::target::{Artifact, Dependency, Plan, Product, Recipe};

pub struct Step {
    pub place: Place,
    /// The program and its arguments; never empty.
    pub run: Vec<String>,
    /// Confined paths of files and folders.
    pub inputs: Vec<String>,
    /// The program's confined path, if it is a file of the project.
    pub own_program: Option<String>,
    /// Confined paths of files and folders.
    pub outputs: Vec<String>,
    pub env: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Outputs(Listing);

impl Outcome for Outputs {
    fn blobs(&self) -> Vec<Digest> {
        self.0.values().map(|content| content.digest).collect()
    }
}

impl Step {
    fn gather_inputs(&self, files: &Files) -> Result<Listing> {
        let mut listing = Listing::new();
        let declared =
            self.inputs.iter().enumerate().map(|(index, input)| ("inputs", index, input));
        for (list, index, input) in
            declared.chain(self.own_program.iter().map(|program| ("run", 0, program)))
        {
            if let Some(content) = files.content(Path::new(input))? {
                listing.insert(input.clone(), content);
                continue;
            }
            let missing = || self.place.at(list).at(index).error(files.missing(Path::new(input)));
            for name in files.files_under(Path::new(input))?.ok_or_else(missing)? {
                let path = Path::new(input).join(name);
                listing.extend(
                    files
                        .content(&path)?
                        .map(|content| (path.to_string_lossy().into_owned(), content)),
                );
            }
        }
        Ok(listing)
    }

    fn execute(&self, cx: &Context, program: &Path, inputs: &Listing) -> Result<Outputs> {
        let sandbox = Sandbox::new(cx)?;
        for (path, content) in inputs {
            sandbox.stage(Path::new(path), *content, Path::new(path))?;
        }
        for parent in self.outputs.iter().filter_map(|output| Some(output.rsplit_once('/')?.0)) {
            std::fs::create_dir_all(sandbox.folder().join(parent))?;
        }
        let busy = cx.busy()?;
        let mut command = sandbox.command(&sandbox.folder().join(program));
        let Finished { status, log } = sandbox.run(command.args(&self.run[1..]).envs(&self.env))?;
        drop(busy);
        let said = if log.is_empty() { log } else { format!("\n{}", indented("  ", &log)) };
        ensure!(
            status.success(),
            "`{}` ({}) ended with {status}{said}",
            self.command_line(),
            self.place.line()
        );
        let mut outputs = Listing::new();
        for output in &self.outputs {
            let unwritten = || {
                format!(
                    "`{}` did not write its output {output} ({}){said}",
                    self.command_line(),
                    self.place.at("outputs").line()
                )
            };
            outputs.extend(sandbox.collect(output)?.with_context(unwritten)?);
        }
        if !said.is_empty() {
            cx.run.progress.note(format!("{} printed:{said}", cx.name));
        }
        Ok(Outputs(outputs))
    }

    fn command_line(&self) -> String {
        shlex::try_join(self.run.iter().map(String::as_str))
            .unwrap_or_else(|_| format!("{:?}", self.run))
    }
}

impl Recipe for Step {
    fn kind(&self) -> &'static str {
        "step"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        let name = &self.run[0];
        let mut key = Key::new(Kind::Post, "step 1")
            .text("command", self.command_line())
            .text("outputs", format!("{:?}", self.outputs));
        let program = match &self.own_program {
            Some(path) => PathBuf::from(path),
            None => {
                let missing = || {
                    self.place.at("run").at(0).error(format!("there is no program `{name}` on PATH; install it, or write ./{name} for a file of the project"))
                };
                let (path, content) = cx.files.program(name)?.ok_or_else(missing)?;
                key = key.content(format!("program {name}"), content.digest);
                path
            }
        };
        for (variable, value) in &self.env {
            key = key.text(format!("variable {variable}"), value);
        }
        let inputs = self.gather_inputs(&cx.files)?;
        for (path, content) in &inputs {
            key = key.content(path, Digest::of_value(content));
        }
        let Outputs(outputs) =
            cx.demand(&Node::new("", key), || self.execute(cx, &program, &inputs))?;
        let files =
            outputs.into_iter().map(|(name, content)| (name, Artifact::Stored(content))).collect();
        Ok(Product { files, summary: String::new() })
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        let name = &self.run[0];
        if self.own_program.is_none() && !plan.needs.iter().any(|need| need.name == *name) {
            plan.needs
                .push(Dependency { name: name.clone(), found: files.program(name)?.is_some() });
        }
        Ok(())
    }

    fn declared_outputs(&self) -> Vec<String> {
        self.outputs.clone()
    }
}

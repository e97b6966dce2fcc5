//! A step: a command over declared inputs, such as a NumPy reference or a plot.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Content, Key, Kind, Node, Outcome};
use serde::{Deserialize, Serialize};

use crate::input::document::Place;
use crate::input::paths::{confined, owner};
use crate::recipe::context::Context;
use crate::recipe::files::{Files, Listing};
use crate::recipe::sandbox::{CommandOutput, Sandbox};
use crate::recipe::target::{Artifact, Plan, Prerequisite, Product, Recipe};
use crate::results::text::indented;

pub struct Step {
    pub place: Place,
    /// The program and its arguments; never empty.
    pub run: Vec<String>,
    /// The files and folders that the command reads, as relative paths inside the project.
    pub inputs: Vec<String>,
    /// The program's path inside the project, if it is a file of the project.
    pub own_program: Option<String>,
    /// The files and folders that the command writes, as relative paths inside its folder.
    pub outputs: Vec<String>,
    pub env: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct StepOutputs(Listing);

impl Outcome for StepOutputs {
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
            let missing = || match (list, files.missing(Path::new(input))) {
                ("run", cause) => self.no_program(cause, "a name without `/` is looked up on PATH"),
                (_, cause) => self.place.at(list).at(index).error(cause),
            };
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

    fn no_program(&self, cause: String, way_out: &str) -> anyhow::Error {
        let words = Vec::from_iter(self.run.iter().flat_map(|word| word.split_whitespace()));
        self.place.at("run").at(0).error(match self.run[0].contains(' ') {
            true => format!("{cause}; there is no shell, so give each word apart: {words:?}"),
            false => format!("{cause}; {way_out}"),
        })
    }

    /// Returns the `PATH` that the command will have.
    fn search_path(&self, files: &Files) -> Result<String> {
        match self.env.get("PATH") {
            Some(folders) => Ok(folders.clone()),
            None => Ok(files.variable("PATH")?.unwrap_or_default()),
        }
    }

    fn find_program(&self, files: &Files) -> Result<Option<(PathBuf, Content)>> {
        files.program_in(&self.search_path(files)?, &self.run[0])
    }

    /// Returns the programs of virtual environments that the command or its scripts may start.
    fn indirect_programs(
        &self,
        files: &Files,
        program: &Path,
        inputs: &Listing,
    ) -> Result<BTreeMap<String, Digest>> {
        let words = Vec::from_iter(self.run[1..].iter().chain(self.env.values()).cloned());
        let scripts = inputs.keys().map(PathBuf::from).chain([program.into()]);
        files.environment_programs(&self.search_path(files)?, &words.join(" "), scripts)
    }

    fn execute(&self, cx: &Context, program: &Path, inputs: &Listing) -> Result<StepOutputs> {
        let sandbox = Sandbox::new(cx)?;
        for (path, content) in inputs {
            sandbox.stage(Path::new(path), *content, Path::new(path))?;
        }
        for parent in self.outputs.iter().filter_map(|output| Some(output.rsplit_once('/')?.0)) {
            std::fs::create_dir_all(sandbox.folder().join(parent))?;
        }
        let busy = cx.busy()?;
        let mut command = sandbox.command(&sandbox.folder().join(program));
        let CommandOutput { status, log } =
            sandbox.run(command.args(&self.run[1..]).envs(&self.env)).with_context(|| {
                format!("`{}` ({}) did not run", self.command_line(), self.place.line())
            })?;
        drop(busy);
        let said = if log.is_empty() { log } else { format!("\n{}", indented("  ", &log)) };
        ensure!(
            status.success(),
            "`{}` ({}) ended with {status}{said}{}",
            self.command_line(),
            self.place.line(),
            self.advice(inputs)
        );
        let mut outputs = Listing::new();
        for output in &self.outputs {
            let unwritten = || {
                format!(
                    "`{}` did not write its output {output} ({}){said}{}",
                    self.command_line(),
                    self.place.at("outputs").line(),
                    self.advice(inputs)
                )
            };
            outputs.extend(sandbox.collect(output)?.with_context(unwritten)?);
        }
        if !said.is_empty() {
            cx.run.progress.note(format!("{} printed:{said}", cx.name));
        }
        Ok(StepOutputs(outputs))
    }

    /// Returns hints about the usual mistakes in a command that failed. The project's files are
    /// looked at without a record, which is safe because a failure is never remembered.
    fn advice(&self, inputs: &Listing) -> String {
        let is_among = |path: &String| {
            inputs.keys().chain(&self.outputs).any(|known| Path::new(known).starts_with(path))
        };
        let advise = |word: &String| {
            if ["<", ">", ">>", "|", "&&"].contains(&word.as_str()) {
                return Some(format!(
                    "\nthere is no shell to give `{word}` a meaning; for one, write run = [\"sh\", \"-c\", \"...\"]"
                ));
            }
            let path = confined(word).filter(|path| !is_among(path))?;
            (Path::new(&path).exists() || owner(Path::new(&path)).is_some())
                .then(|| format!("\na step sees only its `inputs`; add {path} to them"))
        };
        self.run[1..].iter().filter_map(advise).collect()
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
                    self.no_program(
                        format!("there is no program `{name}` on PATH"),
                        &format!("install it, or write ./{name} for a file of the project"),
                    )
                };
                let (path, content) = self.find_program(&cx.files)?.ok_or_else(missing)?;
                key = key.content(format!("program {name}"), content.digest);
                path
            }
        };
        for (variable, value) in &self.env {
            key = key.text(format!("variable {variable}"), value);
        }
        let inputs = self.gather_inputs(&cx.files)?;
        if let Some(path) = &self.own_program
            && !inputs.get(path).is_some_and(|content| content.executable)
        {
            return Err(self.place.at("run").at(0).error(format!(
                "{path} is no executable file; `chmod +x` it, or put its interpreter first"
            )));
        }
        for (path, content) in &inputs {
            key = key.content(path, Digest::of_value(content));
        }
        for (name, digest) in self.indirect_programs(&cx.files, &program, &inputs)? {
            key = key.content(format!("environment of {name}"), digest);
        }
        let StepOutputs(outputs) =
            cx.demand(&Node::new("", key), || self.execute(cx, &program, &inputs))?;
        let files =
            outputs.into_iter().map(|(name, content)| (name, Artifact::Stored(content))).collect();
        Ok(Product { files, summary: String::new() })
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        let name = &self.run[0];
        if self.own_program.is_none() && !plan.needs.iter().any(|need| need.name == *name) {
            plan.needs.push(Prerequisite {
                name: name.clone(),
                found: self.find_program(files)?.is_some(),
            });
        }
        Ok(())
    }

    fn declared_outputs(&self) -> Vec<String> {
        self.outputs.clone()
    }
}

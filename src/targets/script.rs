//! A user's command with the files that it reads. Steps, references and judges all run one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Content, Key};

use crate::input::document::Place;
use crate::input::paths::{RESULTS, confined, owner};
use crate::recipe::context::Context;
use crate::recipe::files::{Files, Listing};
use crate::recipe::sandbox::{CommandOutput, Sandbox};
use crate::recipe::target::{Plan, Prerequisite, need};
use crate::results::text::indented;

pub struct Script {
    /// The table that has the keys `run` and `inputs`.
    pub place: Place,
    /// The key that has the command, which is usually `run`.
    key: &'static str,
    /// The program and its arguments; never empty.
    run: Vec<String>,
    /// The files and folders that the command reads, as relative paths inside the project.
    inputs: Vec<String>,
    /// The program's path inside the project, if it is a file of the project.
    own_program: Option<String>,
    env: BTreeMap<String, String>,
}

/// A script whose program and inputs have been found.
pub struct LocatedScript<'a> {
    pub script: &'a Script,
    program: PathBuf,
    pub inputs: Listing,
    built: Listing,
}

/// Checks that each path of a list stays inside a command's folder, and tidies it.
pub fn paths_inside(paths: &[String], place: &Place) -> Result<Vec<String>> {
    const CAUSE: &str = "a step runs in a folder of its own, so this path must be relative and stay \
                         inside it; a symbolic link can bring in a file from elsewhere";
    let inside = |(index, path): (usize, &String)| {
        confined(path).ok_or_else(|| place.at(index).error(CAUSE))
    };
    paths.iter().enumerate().map(inside).collect()
}

impl Script {
    pub fn new(
        run: Vec<String>,
        inputs: &[String],
        env: BTreeMap<String, String>,
        place: Place,
    ) -> Result<Self> {
        Self::under("run", run, inputs, env, place)
    }

    pub fn under(
        key: &'static str,
        run: Vec<String>,
        inputs: &[String],
        env: BTreeMap<String, String>,
        place: Place,
    ) -> Result<Self> {
        let inputs = paths_inside(inputs, &place.at("inputs"))?;
        if let Some(index) = inputs.iter().position(|input| input == RESULTS) {
            return Err(place.at("inputs").at(index).error(
                "name the targets that the step reads, as in results/NAME, so that they are made first",
            ));
        }
        if let Some(name) = env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(place.at("env").at(name).error(format!(
                "{name:?} cannot be a variable's name; write env = {{ NAME = \"value\" }}"
            )));
        }
        let Some(program) = run.first() else {
            let cause = format!(
                "`{key}` is the program and its arguments, as in [\"python3\", \"plot.py\"]"
            );
            return Err(place.at(key).error(cause));
        };
        let is_own = program.contains('/') && !program.starts_with('/');
        let own_program = paths_inside(&run[..usize::from(is_own)], &place.at(key))?.pop();
        Ok(Self { place, key, run, inputs, own_program, env })
    }

    /// The targets whose files the script reads.
    pub fn needs(&self) -> impl Iterator<Item = (String, Place)> {
        let inputs = self.inputs.iter().enumerate();
        let inputs =
            inputs.filter_map(|(index, path)| need(path, || self.place.at("inputs").at(index)));
        inputs.chain(
            self.own_program.iter().filter_map(|path| need(path, || self.place.at(self.key))),
        )
    }

    /// Adds the script's program to the prerequisites of a plan.
    pub fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        let name = &self.run[0];
        if self.own_program.is_none() && !plan.needs.iter().any(|need| need.name == *name) {
            let found = self.find_program(files)?.is_some();
            plan.needs.push(Prerequisite { name: name.clone(), found });
        }
        Ok(())
    }

    /// Finds the program and the inputs, and adds them to a key that has the command line already.
    pub fn locate(&self, files: &Files, key: Key) -> Result<(LocatedScript<'_>, Key)> {
        self.locate_beside(files, key, &Listing::new())
    }

    /// Like [`Self::locate`], for a command that also gets the files that a build has made.
    pub fn locate_beside(
        &self,
        files: &Files,
        mut key: Key,
        built: &Listing,
    ) -> Result<(LocatedScript<'_>, Key)> {
        let name = &self.run[0];
        let program = match &self.own_program {
            Some(path) => PathBuf::from(path),
            None => {
                let missing = || {
                    self.no_program(
                        format!("there is no program `{name}` on PATH"),
                        &format!("install it, or write ./{name} for a file of the project"),
                    )
                };
                let (path, content) = self.find_program(files)?.ok_or_else(missing)?;
                key = key.content(format!("program {name}"), content.digest);
                path
            }
        };
        for (variable, value) in &self.env {
            key = key.text(format!("variable {variable}"), value);
        }
        let inputs = self.gather_inputs(files, built)?;
        if let Some(path) = &self.own_program
            && !built.get(path).or(inputs.get(path)).is_some_and(|content| content.executable)
        {
            return Err(self.place.at(self.key).at(0).error(format!(
                "{path} is no executable file; `chmod +x` it, or put its interpreter first"
            )));
        }
        for (path, content) in inputs.iter().chain(built) {
            key = key.content(path, Digest::of_value(content));
        }
        for (name, digest) in self.indirect_programs(files, &program, &inputs)? {
            key = key.content(format!("environment of {name}"), digest);
        }
        Ok((LocatedScript { script: self, program, inputs, built: built.clone() }, key))
    }

    fn gather_inputs(&self, files: &Files, built: &Listing) -> Result<Listing> {
        let mut listing = Listing::new();
        let declared =
            self.inputs.iter().enumerate().map(|(index, input)| ("inputs", index, input));
        let program = self.own_program.iter().filter(|program| !built.contains_key(*program));
        for (list, index, input) in declared.chain(program.map(|program| ("run", 0, program))) {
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
        self.place.at(self.key).at(0).error(match self.run[0].contains(' ') {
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

    pub fn program_name(&self) -> &str {
        &self.run[0]
    }

    pub fn command_line(&self) -> String {
        shlex::try_join(self.run.iter().map(String::as_str))
            .unwrap_or_else(|_| format!("{:?}", self.run))
    }

    /// The command and its place, for a message.
    pub fn describe(&self) -> String {
        format!("`{}` ({})", self.command_line(), self.place.line())
    }
}

impl LocatedScript<'_> {
    /// Copies the inputs into a sandbox, and runs the command there.
    pub fn run(&self, cx: &Context, sandbox: &Sandbox) -> Result<CommandOutput> {
        let _busy = cx.busy()?;
        let output = sandbox.run(&mut self.command(sandbox)?, None);
        output.with_context(|| format!("{} did not run", self.script.describe()))
    }

    /// Copies the inputs into a sandbox, and returns the command that runs there.
    pub fn command(&self, sandbox: &Sandbox) -> Result<Command> {
        for (path, content) in &self.inputs {
            sandbox.stage(Path::new(path), *content, Path::new(path))?;
        }
        self.built.iter().try_for_each(|(path, content)| sandbox.restore(*content, path))?;
        let mut command = sandbox.command(&sandbox.folder().join(&self.program));
        command.args(&self.script.run[1..]).envs(&self.script.env);
        Ok(command)
    }

    /// Runs the command as the judge of the output `buffer`, and returns its complaint if it has one.
    pub fn judge(&self, cx: &Context, sandbox: &Sandbox, buffer: &str) -> Result<Option<String>> {
        let verdict = self.run(cx, sandbox)?;
        Ok(match verdict.status.code() {
            Some(0) => None,
            Some(1) => {
                let last_words =
                    verdict.log.lines().last().map(|line| format!(": {line}")).unwrap_or_default();
                let whole = if verdict.log.contains('\n') {
                    self.explain(&verdict.log, &[])
                } else {
                    String::new()
                };
                Some(format!(
                    "`{}` rejects {buffer}{last_words}{whole}",
                    self.script.command_line()
                ))
            }
            _ => return Err(self.failure(&verdict, &[])),
        })
    }

    /// The end of a message about a failed run: what the command printed, and hints about the usual
    /// mistakes. The project's files are looked at without a record, which is safe because a failure
    /// is never remembered.
    pub fn explain(&self, log: &str, outputs: &[String]) -> String {
        let is_among = |path: &String| {
            self.inputs.keys().chain(outputs).any(|known| Path::new(known).starts_with(path))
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
        let said = (!log.is_empty()).then(|| format!("\n{}", indented("  ", log)));
        said.into_iter().chain(self.script.run[1..].iter().filter_map(advise)).collect()
    }

    /// The error for a run that ended with a bad status.
    pub fn failure(&self, output: &CommandOutput, outputs: &[String]) -> anyhow::Error {
        let explanation = self.explain(&output.log, outputs);
        anyhow::anyhow!("{} ended with {}{explanation}", self.script.describe(), output.status)
    }
}

//! A command in a manifest, with the files that it reads. Steps, references, judges and programs
//! each turn one into an action.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use graphrun_graph::Key;
use graphrun_kernels::tidy_path;

use super::shell_words::without_shell;
use crate::action::{Action, Ending, Origin, Runs, Tree, command_line};
use crate::input::paths::{RESULTS, confined, from_folder, owner};
use crate::input::pattern::{is_pattern, overlap};
use crate::input::{Place, mask_credentials};
use crate::recipe::{Files, Plan, Prerequisite, need};
use crate::results::indented;

/// The key that names a Python function in place of a command.
const PYTHON: &str = "python";

pub struct Script {
    /// The table that has the keys `run` and `inputs`.
    pub place: Place,
    /// The key that has the command, which is usually `run`.
    key: &'static str,
    /// The program and its arguments; never empty.
    run: Vec<String>,
    inputs: Vec<Input>,
    /// The program, if it is a file of the project.
    own_program: Option<Input>,
    env: BTreeMap<String, String>,
    /// The most `..` that any of the command's paths begins with.
    levels_above: usize,
}

/// A file, a folder or a pattern that a command reads.
struct Input {
    /// The path as the manifest has it, which is also where the command finds it.
    at: String,
    place: Place,
}

const LEAVES_FOLDER: &str = "a step runs in a folder of its own, so this path must be relative and \
                             stay inside it; a symbolic link can bring in a file from elsewhere";

impl Input {
    /// A path in an included manifest may leave that manifest's folder, but not the project.
    fn new(written: &str, place: Place) -> Result<Self> {
        let from_above = || {
            let tidy = tidy_path(written.as_ref()).to_string_lossy().into_owned();
            confined(&place.path(written)).and(tidy.starts_with("..").then_some(tidy))
        };
        let at = confined(written).or_else(from_above).ok_or_else(|| place.error(LEAVES_FOLDER))?;
        Ok(Self { at, place })
    }

    /// Where the input is in the project.
    fn path(&self) -> PathBuf {
        from_folder(self.place.folder(), self.at.as_ref())
    }

    /// Whether a pattern stands for a target's name, so that the path itself cannot be looked at.
    fn spans_targets(&self, files: &Files) -> bool {
        let is_several = |(name, _): (String, _)| is_pattern(&name) && !files.needs(&name);
        is_pattern(&self.at) && owner(&self.path()).is_some_and(is_several)
    }

    /// The files that a folder or a pattern stands for, each as the command names it.
    fn members(&self, files: &Files) -> Result<Vec<PathBuf>> {
        let (path, at) = (self.path(), Path::new(&self.at));
        // A name may look like a pattern, and then stands only for itself.
        if !self.spans_targets(files)
            && let Some(names) = files.files_under(&path)?
        {
            return Ok(names.iter().map(|name| at.join(name)).collect());
        }
        if !is_pattern(&self.at) {
            return Err(self.place.error(files.missing(&path)));
        }
        let found = files.matching(self.place.folder(), at)?;
        let cause = || format!("no file matches {}; paths are relative to the manifest", self.at);
        if found.is_empty() { Err(self.place.error(cause())) } else { Ok(found) }
    }
}

fn levels_above(path: &str) -> usize {
    tidy_path(path.as_ref()).iter().take_while(|part| *part == "..").count()
}

/// Checks that each path of a list stays inside a command's folder, and tidies it.
pub fn paths_inside(paths: &[String], place: &Place) -> Result<Vec<String>> {
    let inside = |(index, path): (usize, &String)| {
        confined(path).ok_or_else(|| place.at(index).error(LEAVES_FOLDER))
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
        Self::under("run", without_shell(&run, &place.at("run"))?, inputs, env, place)
    }

    pub fn under(
        key: &'static str,
        run: Vec<String>,
        inputs: &[String],
        env: BTreeMap<String, String>,
        place: Place,
    ) -> Result<Self> {
        let inputs = place.at("inputs").items(inputs).map(|(path, at)| Input::new(path, at));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        if let Some(input) = inputs.iter().find(|input| input.at == RESULTS) {
            return Err(input.place.error(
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
        let own_program = is_own.then(|| Input::new(program, place.at(key).at(0))).transpose()?;
        let levels = inputs.iter().chain(&own_program).map(|input| levels_above(&input.at));
        let levels_above = levels.max().unwrap_or(0);
        Ok(Self { place, key, run, inputs, own_program, env, levels_above })
    }

    /// Makes the script start deep enough in its tree for this path too. Scripts that share a tree
    /// must start in the same folder.
    pub fn make_room_for(&mut self, path: &str) {
        self.levels_above = self.levels_above.max(levels_above(path));
    }

    /// The script that has the program `caller` call a function in a Python file.
    pub fn calling(
        caller: &str,
        (file, function): (&str, &str),
        inputs: &[String],
        place: Place,
    ) -> Result<Self> {
        let file = Input::new(file, place.at(PYTHON))?;
        let run = ["python3", caller, &file.at, function].map(String::from);
        let mut script = Self::under(PYTHON, run.into(), inputs, BTreeMap::new(), place)?;
        script.make_room_for(&file.at);
        script.inputs.push(file);
        Ok(script)
    }

    /// The targets whose files the script reads. A name may still be a pattern.
    pub fn needs(&self) -> impl Iterator<Item = (String, Place)> {
        let inputs = self.inputs.iter().chain(&self.own_program);
        inputs.filter_map(|input| need(input.path(), || input.place.clone()))
    }

    /// Adds the script's program to the prerequisites of a plan.
    pub fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        let name = &self.run[0];
        if self.own_program.is_none() && !plan.needs.iter().any(|need| need.name == *name) {
            let found = self.has_program(files)?;
            plan.needs.push(Prerequisite { name: name.clone(), found });
        }
        Ok(())
    }

    /// The command's inputs. An old copy of one of its `outputs` is left out, unless it is named.
    pub fn tree(&self, files: &Files, outputs: &[String]) -> Result<Tree> {
        let mut tree = Tree::with_levels_above(self.levels_above);
        for input in &self.inputs {
            let path = input.path();
            if !input.spans_targets(files)
                && let Some(content) = files.content(&path)?
            {
                tree.add(input.at.clone(), content, Origin::Named(path));
                continue;
            }
            let holds_input = |output: &&String| Path::new(&input.at).starts_with(output);
            let inner = Vec::from_iter(outputs.iter().filter(|output| !holds_input(output)));
            for member in input.members(files)? {
                let path = from_folder(input.place.folder(), &member);
                let at = member.to_string_lossy().into_owned();
                if !inner.iter().any(|output| member.starts_with(output))
                    && tree.file(&at).is_none()
                    && let Some(content) = files.content(&path)?
                {
                    tree.add(at, content, Origin::Found(path));
                }
            }
        }
        tree.add_parents_of(outputs);
        Ok(tree)
    }

    /// The action that runs the command on this tree, all of which counts for its key.
    pub fn action(&self, files: &Files, key: Key, mut tree: Tree) -> Result<Action> {
        let name = &self.run[0];
        if let Some(program @ Input { at, .. }) = &self.own_program {
            if !tree.file(at).is_some_and(|file| matches!(file.origin, Origin::Stored)) {
                let (path, way_out) = (program.path(), "a name without `/` is looked up on PATH");
                let missing = || self.no_program(files.missing(&path), way_out);
                let content = files.content(&path)?.ok_or_else(missing)?;
                tree.add(at.clone(), content, Origin::Named(path));
            }
            if !tree.file(at).is_some_and(|file| file.content.executable) {
                return Err(self.place.at(self.key).at(0).error(format!(
                    "{at} is no executable file; `chmod +x` it, or put its interpreter first"
                )));
            }
        } else if !self.has_program(files)? {
            let way_out = match self.key {
                PYTHON => "install Python and NumPy, or give a kernel as the reference".into(),
                _ => format!("install it, or write ./{name} for a file of the project"),
            };
            return Err(self.no_program(format!("there is no program `{name}` on PATH"), &way_out));
        }
        let mut action = Action::new(files, key, self.run.clone(), self.env.clone(), tree)?;
        action.counts_unread_files = true;
        Ok(action)
    }

    fn has_program(&self, files: &Files) -> Result<bool> {
        Ok(files.find_program(&files.search_path(&self.env)?, &self.run[0])?.is_some())
    }

    fn no_program(&self, cause: String, way_out: &str) -> anyhow::Error {
        let words = Vec::from_iter(self.run.iter().flat_map(|word| word.split_whitespace()));
        self.place.at(self.key).at(0).error(match self.run[0].contains(' ') {
            true => format!("{cause}; there is no shell, so give each word apart: {words:?}"),
            false => format!("{cause}; {way_out}"),
        })
    }

    pub fn program_name(&self) -> &str {
        &self.run[0]
    }

    pub fn command_line(&self) -> String {
        command_line(&self.run)
    }

    /// The command for a message, without the credentials of any URL in it.
    pub fn quoted(&self) -> String {
        match &self.run[..] {
            [.., file, function] if self.key == PYTHON => format!("`{file}:{function}`"),
            _ => format!("`{}`", mask_credentials(&self.command_line())),
        }
    }

    /// The command and its place, for a message.
    fn describe(&self) -> String {
        format!("{} ({})", self.quoted(), self.place.line())
    }

    pub fn run(&self, runs: &mut Runs) -> Result<Ending> {
        runs.run().with_context(|| format!("{} did not run", self.describe()))
    }

    /// The end of a message about a failed run: what the command printed, and a hint about each of
    /// its words that names a file which it was not given.
    pub fn explain(&self, log: &str, outputs: &[String]) -> String {
        let is_known = |path: &Path| {
            let mut known = self.inputs.iter().map(|input| &input.at).chain(outputs).map(Path::new);
            known.any(|known| overlap(known, path))
        };
        let advise = |word: &String| {
            let path = confined(word).filter(|path| !is_known(Path::new(path)))?;
            let real = PathBuf::from(self.place.at("inputs").path(&path));
            (real.exists() || owner(&real).is_some())
                .then(|| format!("\na step sees only its `inputs`; add {path} to them"))
        };
        let said = (!log.is_empty()).then(|| format!("\n{}", indented("  ", log)));
        said.into_iter().chain(self.run[1..].iter().filter_map(advise)).collect()
    }

    /// The error for a run that ended with a bad status.
    pub fn failure(&self, ending: &Ending, outputs: &[String]) -> anyhow::Error {
        let explanation = self.explain(&ending.log, outputs);
        anyhow::anyhow!("{} ended with {}{explanation}", self.describe(), ending.status)
    }
}

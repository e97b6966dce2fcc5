//! A command in a manifest, with the files that it reads. Steps, references, judges and programs
//! each turn one into an action.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result};
use graphrun_graph::Key;

use super::shell_words::without_shell;
use crate::action::{Action, Ending, Origin, Runs, Tree, command_line};
use crate::input::paths::{RESULTS, confined, owner};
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
    /// The files and folders that the command reads, as relative paths inside the project.
    inputs: Vec<String>,
    /// The program's path inside the project, if it is a file of the project.
    own_program: Option<String>,
    env: BTreeMap<String, String>,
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
        Self::under("run", without_shell(&run, &place.at("run"))?, inputs, env, place)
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

    /// The script that has the program `caller` call a function in a Python file.
    pub fn calling(
        caller: &str,
        (file, function): (&str, &str),
        inputs: &[String],
        place: Place,
    ) -> Result<Self> {
        let file = paths_inside(&[file.into()], &place.at(PYTHON))?.remove(0);
        let run = ["python3", caller, &file, function].map(String::from);
        let mut script = Self::under(PYTHON, run.into(), inputs, BTreeMap::new(), place)?;
        script.inputs.push(file);
        Ok(script)
    }

    /// Where the user names the input at this position. A function's own file comes last.
    fn input_place(&self, index: usize) -> Place {
        match self.key == PYTHON && index + 1 == self.inputs.len() {
            true => self.place.at(PYTHON),
            false => self.place.at("inputs").at(index),
        }
    }

    /// The targets whose files the script reads.
    pub fn needs(&self) -> impl Iterator<Item = (String, Place)> {
        let inputs = self.inputs.iter().enumerate();
        let inputs = inputs.filter_map(|(index, path)| need(path, || self.input_place(index)));
        inputs.chain(
            self.own_program.iter().filter_map(|path| need(path, || self.place.at(self.key))),
        )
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

    /// The command's inputs. An old copy of one of its `outputs` in an input folder is left out.
    pub fn tree(&self, files: &Files, outputs: &[String]) -> Result<Tree> {
        let mut tree = Tree::default();
        for (index, input) in self.inputs.iter().enumerate() {
            let input = Path::new(input);
            if let Some(content) = files.content(input)? {
                tree.add(self.inputs[index].clone(), content, Origin::Named(input.into()));
                continue;
            }
            let missing = || self.input_place(index).error(files.missing(input));
            let inner = Vec::from_iter(outputs.iter().filter(|output| !input.starts_with(output)));
            for name in files.files_under(input)?.ok_or_else(missing)? {
                let path = input.join(name);
                let at = path.to_string_lossy().into_owned();
                if !inner.iter().any(|output| path.starts_with(output))
                    && !tree.files.contains_key(&at)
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
        if let Some(path) = &self.own_program {
            if !tree.files.get(path).is_some_and(|file| matches!(file.origin, Origin::Stored)) {
                let way_out = "a name without `/` is looked up on PATH";
                let missing = || self.no_program(files.missing(Path::new(path)), way_out);
                let content = files.content(Path::new(path))?.ok_or_else(missing)?;
                tree.add(path.clone(), content, Origin::Named(path.into()));
            }
            if !tree.files[path].content.executable {
                return Err(self.place.at(self.key).at(0).error(format!(
                    "{path} is no executable file; `chmod +x` it, or put its interpreter first"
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
            let mut known = self.inputs.iter().chain(outputs).map(Path::new);
            known.any(|known| known.starts_with(path) || path.starts_with(known))
        };
        let advise = |word: &String| {
            let path = confined(word).filter(|path| !is_known(Path::new(path)))?;
            (Path::new(&path).exists() || owner(Path::new(&path)).is_some())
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

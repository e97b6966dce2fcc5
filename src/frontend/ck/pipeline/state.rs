//! The state that passes from each of a program's stages to the next, and the meanings of CK's
//! tokens.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Kind;
use graphrun_kernels::tidy_path;

use super::environment::Environment;
use super::inputs;
use super::stage::{Stage, StageOutcome};
use crate::action::{Origin, ROOT, Tree, is_plain_character};
use crate::frontend::ck::format::{
    Entry, Mark, Meaning, Reference, Repositories, Variables, dependencies, expand, text,
};
use crate::frontend::ck::program::{CkProgram, Invocation, threshold};
use crate::frontend::ck::providers::{Resolved, resolve};
use crate::input::{Values, describe, refusal};
use crate::recipe::Context;

#[derive(Clone)]
pub struct Pipeline<'a> {
    pub cx: &'a Context<'a>,
    pub program: &'a CkProgram,
    pub repositories: &'a Repositories<'a>,
    pub invocation: Invocation<'a>,
    pub dependencies: Vec<Resolved>,
    pub tree: Tree,
    /// The CK entries in the tree, by their folders.
    pub entries: BTreeMap<String, Entry>,
    /// The program's folder in the tree. Commands start in `folder`, which is usually its `tmp`.
    pub home: String,
    pub folder: String,
    /// The run variables, including the changes that hooks have made.
    pub variables: Variables,
    /// The nodes that the next stage follows in the graph.
    pub latest: Vec<Digest>,
    /// What the commands so far have printed.
    pub log: String,
}

impl<'a> Pipeline<'a> {
    /// Prepares the variant with these values of the names that `--tune` lists.
    pub fn new(
        cx: &'a Context<'a>,
        program: &'a CkProgram,
        repositories: &'a Repositories<'a>,
        params: &Values,
    ) -> Result<Self> {
        let invocation = program.invocation(repositories, program.choices.set.clone(), params)?;
        Self::of(cx, program, repositories, invocation)
    }

    pub(super) fn of(
        cx: &'a Context<'a>,
        program: &'a CkProgram,
        repositories: &'a Repositories<'a>,
        invocation: Invocation<'a>,
    ) -> Result<Self> {
        let mut variables = invocation.variables.clone();
        threshold(&variables)?;
        let wanted = dependencies(&program.meta, invocation.name, &variables);
        let way_out = || program.advice_to_use_library(repositories, cx.run.origin);
        let dependencies = resolve(cx, repositories, &program.providers, wanted, way_out)?;
        let entry = match &*program.meta.base_uoa {
            "" => program.entry.clone(),
            base => repositories.require(&Reference::parse(base))?,
        };
        let home = home_of(&entry);
        let in_tmp = program.meta.process_in_tmp.is_none_or(|flag| flag.0);
        let folder = if in_tmp { format!("{home}/tmp") } else { home.clone() };
        for value in variables.values_mut() {
            if let serde_json::Value::String(text) = value {
                *text = text.replace("$#src_path#$", &format!("{ROOT}/{home}/"));
            }
        }
        let (tree, entries, latest, log) = Default::default();
        let mut pipeline = Self {
            cx,
            program,
            repositories,
            invocation,
            dependencies,
            tree,
            entries,
            home,
            folder,
            variables,
            latest,
            log,
        };
        pipeline.add_entry(entry)?;
        pipeline.tree.folders.insert(pipeline.folder.clone());
        Ok(pipeline)
    }

    /// Adds an entry's files to the tree, and returns its folder there.
    pub fn add_entry(&mut self, entry: Entry) -> Result<String> {
        let home = home_of(&entry);
        if !self.entries.contains_key(&home) {
            inputs::add_folder(self.cx, &mut self.tree, &home, &entry.folder)?;
            self.entries.insert(home.clone(), entry);
        }
        Ok(home)
    }

    /// Removes the user's copy of a file that a stage must write, which an earlier run by hand has
    /// left behind.
    pub fn remove_leftover(&mut self, name: &str) {
        let path = self.locate(name);
        self.tree.files.retain(|at, file| *at != path || matches!(file.origin, Origin::Stored));
    }

    /// The relative path to the program's folder from the folder in which commands start.
    pub fn up(&self) -> &'static str {
        if self.folder == self.home { "./" } else { "../" }
    }

    /// Turns a path that a command would use into a path from the tree's root.
    pub fn locate(&self, path: &str) -> String {
        let path = tidy_path(&std::path::Path::new(ROOT).join(&self.folder).join(path));
        path.strip_prefix(ROOT).unwrap_or(&path).to_string_lossy().into_owned()
    }

    /// Reads a file of the tree, by the path that a command would use.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.tree.read(self.cx, &self.locate(path))
    }

    /// Adds an entry to the tree, and returns its folder with a closing slash.
    pub fn take_from(&mut self, reference: &Reference) -> Result<String> {
        let entry = self.repositories.require(reference)?;
        Ok(format!("{ROOT}/{}/", self.add_entry(entry)?))
    }

    /// Adds the dataset to the tree, and returns its folder with a closing slash.
    pub fn dataset_path(&mut self) -> Result<Option<String>> {
        let Some(dataset) = &self.invocation.dataset else { return Ok(None) };
        let home = match dataset.entry.clone() {
            Some(entry) => self.add_entry(entry)?,
            None => {
                let at = format!("given/{}", dataset.file);
                inputs::add_file(&self.cx.files, &mut self.tree, at, &dataset.path())?;
                "given".into()
            }
        };
        Ok(Some(format!("{ROOT}/{home}/")))
    }

    /// The environment that the dependencies set up. With `for_build`, those of the run are left
    /// out.
    pub fn environment(&mut self, for_build: bool) -> Result<Environment> {
        let mut seen = Vec::from_iter(&self.dependencies);
        seen.retain(|each| each.dependency.for_build || !for_build);
        seen.sort_by_key(|each| each.dependency.name == "compiler");
        let mut environment = Environment::default();
        seen.iter().try_for_each(|each| environment.add_provider(&each.provider))?;
        for (name, reference) in &self.program.meta.ck_to_env {
            let path = self.take_from(&Reference::parse(reference))?;
            environment.set_word(name, path.trim_end_matches('/').into())?;
        }
        Ok(environment)
    }

    /// Replaces CK's tokens in a shell command.
    pub fn expand(&mut self, template: &str) -> Result<String> {
        self.expand_with(template, |_| None)
    }

    /// Like [`Self::expand`], but `first` is asked for each mark's shell text before the usual
    /// meanings apply.
    pub fn expand_with(
        &mut self,
        template: &str,
        first: impl Fn(Mark) -> Option<String>,
    ) -> Result<String> {
        expand(template, |mark| match (first(mark), mark) {
            (Some(shell), _) => Ok(Some(Meaning::Shell(shell))),
            (None, Mark::Token(token)) => self.meaning(token),
            (None, Mark::Variable(_)) => Ok(None),
        })
    }

    fn meaning(&mut self, token: &str) -> Result<Option<Meaning>> {
        let (meta, dataset) = (&self.program.meta, self.invocation.dataset.as_ref());
        let shell = |text: &str| Ok(Some(Meaning::Shell(text.into())));
        let text = match token {
            "BIN_FILE" if !meta.skip_add_prefix_for_target_file.0 => {
                meta.binary().map(|name| format!("./{name}"))
            }
            "BIN_FILE" | "ONLY_BIN_FILE" => meta.binary(),
            "src_path" | "src_path_local" => Some(format!("{ROOT}/{}/", self.home)),
            "dataset_path" => self.dataset_path()?,
            "dataset_filename" => dataset.map(|dataset| dataset.file.clone()),
            "script_ext" => Some(".sh".into()),
            "dir_sep" | "os_dir_separator" => Some("/".into()),
            "up_dir" | "previous_dir" => Some("../".into()),
            "env1" => return shell("${"),
            "env2" => return shell("}"),
            _ => {
                if let Some(value) = dataset.and_then(|dataset| dataset.tokens.get(token)) {
                    return shell(&text(value));
                }
                let entry =
                    token.strip_prefix("ck_take_from_{").and_then(|rest| rest.strip_suffix('}'));
                let index = token
                    .strip_prefix("dataset_filename_")
                    .and_then(|index| index.parse::<usize>().ok());
                let file = dataset
                    .zip(index)
                    .and_then(|(dataset, index)| dataset.files.get(index).cloned());
                entry.map(|entry| self.take_from(&Reference::parse(entry))).transpose()?.or(file)
            }
        };
        // If the token stayed, the shell would expand `$#` and pass "0dataset_..." to the program.
        if text.is_none() && token.starts_with("dataset_") {
            return Err(refusal(format!(
                "the command uses $#{token}#$, which no chosen dataset defines; see --dataset"
            )));
        }
        Ok(text.map(Meaning::Text))
    }

    /// A stage that runs over the current tree.
    pub fn stage(
        &self,
        kind: Kind,
        name: &str,
        environment: &Environment,
        lines: String,
    ) -> Result<Stage> {
        let (place, params) = ((&self.tree, &*self.folder), &self.invocation.params);
        // `explain` finds a node's earlier key by its name, so each variant needs its own.
        let name =
            if params.is_empty() { name } else { &format!("{name} with {}", describe(params)) };
        let mut stage = Stage::new(self.cx, kind, name, place, environment, lines)?;
        (stage.action.after, stage.keeps_failure) = (self.latest.clone(), !params.is_empty());
        Ok(stage)
    }

    /// Applies the changes of finished stages to the tree, and keeps what they printed.
    pub fn advance(&mut self, outcomes: &[(Digest, StageOutcome)]) {
        self.latest = outcomes.iter().map(|(digest, _)| *digest).collect();
        for (_, done) in outcomes {
            self.tree.apply(&done.changes);
            self.log.extend(done.log.lines().flat_map(|line| [line, "\n"]));
        }
    }

    /// Runs a script as a stage, and applies its changes to the tree.
    pub fn run_stage(
        &mut self,
        kind: Kind,
        name: &str,
        environment: &Environment,
        lines: String,
    ) -> Result<()> {
        let outcome = self.stage(kind, name, environment, lines)?.demand(self.cx)?;
        self.advance(&[outcome]);
        Ok(())
    }
}

/// An entry's folder in a tree. Its name needs no quoting, since CK's scripts seldom quote paths.
fn home_of(entry: &Entry) -> String {
    let plain = |name: &str| name.replace(|c| !is_plain_character(c), "_");
    format!("{}/{}", plain(&entry.module), plain(&entry.name))
}

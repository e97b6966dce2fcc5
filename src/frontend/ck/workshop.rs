//! A program on its way through its stages: the tree so far, and what its tokens mean.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Kind;
use graphrun_kernels::tidy_path;

use super::ROOT;
use super::environment::Environment;
use super::meta::{Reference, Variables, text};
use super::program::{Invocation, Program};
use super::provider::Resolved;
use super::repository::Repositories;
use super::stage::{Done, Stage};
use super::template::{Mark, Meaning, expand};
use super::tree::Tree;
use crate::input::error::refusal;
use crate::recipe::context::Context;

pub struct Workshop<'a> {
    pub cx: &'a Context<'a>,
    pub program: &'a Program,
    pub repositories: &'a Repositories<'a>,
    pub invocation: &'a Invocation<'a>,
    pub dependencies: &'a [Resolved],
    pub tree: Tree,
    /// The program's folder in the tree, and the one in which commands start.
    pub home: String,
    pub folder: String,
    /// The run variables, as hooks have left them.
    pub variables: Variables,
    /// The nodes that the next one follows.
    pub latest: Vec<Digest>,
    /// What the commands so far have printed.
    pub log: String,
}

impl<'a> Workshop<'a> {
    pub fn new(
        cx: &'a Context<'a>,
        program: &'a Program,
        repositories: &'a Repositories<'a>,
        invocation: &'a Invocation<'a>,
        dependencies: &'a [Resolved],
    ) -> Result<Self> {
        let mut tree = Tree::default();
        let home = match &*program.meta.base_uoa {
            "" => tree.add_entry(cx, &program.entry)?,
            base => tree.add_entry(cx, &repositories.require(&Reference::parse(base))?)?,
        };
        let in_tmp = program.meta.process_in_tmp.is_none_or(|flag| flag.0);
        let folder = if in_tmp { format!("{home}/tmp") } else { home.clone() };
        tree.folders.insert(folder.clone());
        let mut variables = invocation.variables.clone();
        for value in variables.values_mut() {
            if let serde_json::Value::String(text) = value {
                *text = text.replace("$#src_path#$", &format!("{ROOT}/{home}/"));
            }
        }
        let (latest, log) = Default::default();
        Ok(Self {
            cx,
            program,
            repositories,
            invocation,
            dependencies,
            tree,
            home,
            folder,
            variables,
            latest,
            log,
        })
    }

    /// The program's folder, from the one in which commands start.
    pub fn up(&self) -> &'static str {
        if self.folder == self.home { "./" } else { "../" }
    }

    /// The place in the tree of a path that a command would use.
    pub fn locate(&self, path: &str) -> String {
        let path = tidy_path(&std::path::Path::new(ROOT).join(&self.folder).join(path));
        path.strip_prefix(ROOT).unwrap_or(&path).to_string_lossy().into_owned()
    }

    /// Brings an entry into the tree, and gives its path with a closing slash.
    pub fn take_from(&mut self, reference: &Reference) -> Result<String> {
        let entry = self.repositories.require(reference)?;
        Ok(format!("{ROOT}/{}/", self.tree.add_entry(self.cx, &entry)?))
    }

    /// Brings the dataset into the tree, and gives its folder with a closing slash.
    pub fn dataset_path(&mut self) -> Result<Option<String>> {
        let Some(dataset) = &self.invocation.dataset else { return Ok(None) };
        let home = match &dataset.entry {
            Some(entry) => self.tree.add_entry(self.cx, entry)?,
            None => {
                self.tree.add_file(
                    &self.cx.files,
                    format!("given/{}", dataset.file),
                    &dataset.path(),
                )?;
                "given".into()
            }
        };
        Ok(Some(format!("{ROOT}/{home}/")))
    }

    /// The variables of the dependencies that the build sees, or of all.
    pub fn environment(&mut self, for_build: bool) -> Result<Environment> {
        let mut seen: Vec<_> = self
            .dependencies
            .iter()
            .filter(|each| each.dependency.for_build || !for_build)
            .collect();
        seen.sort_by_key(|each| each.dependency.name == "compiler");
        let mut environment = Environment::default();
        seen.iter().try_for_each(|each| environment.add_provider(&each.provider))?;
        for (name, reference) in &self.program.meta.ck_to_env {
            let path = self.take_from(&Reference::parse(reference))?;
            environment.set_word(name, path.trim_end_matches('/').into())?;
        }
        Ok(environment)
    }

    /// Shell text with its tokens replaced.
    pub fn expand(&mut self, template: &str) -> Result<String> {
        self.expand_with(template, |_| None)
    }

    /// The same, where `first` may give some marks a meaning of its own.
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
        // Left in place, the shell would read it as a count of arguments and pass "0dataset_..." on.
        if text.is_none() && token.starts_with("dataset_") {
            return Err(refusal(format!(
                "the command uses $#{token}#$, which no chosen dataset defines; see --dataset"
            )));
        }
        Ok(text.map(Meaning::Text))
    }

    /// A stage over the tree as it stands.
    pub fn stage<'s>(
        &'s self,
        kind: Kind,
        name: &str,
        environment: &'s Environment,
        lines: String,
    ) -> Stage<'s> {
        Stage::new(kind, name.into(), &self.tree, &self.folder, environment, lines)
    }

    /// Goes on from what some stages did.
    pub fn advance(&mut self, outcomes: &[(Digest, Done)]) {
        self.latest = outcomes.iter().map(|(digest, _)| *digest).collect();
        for (_, done) in outcomes {
            self.tree.apply(&done.changes);
            self.log.extend(done.log.lines().flat_map(|line| [line, "\n"]));
        }
    }

    /// Runs shell text, and goes on from there.
    pub fn perform(
        &mut self,
        kind: Kind,
        name: &str,
        environment: &Environment,
        lines: String,
    ) -> Result<()> {
        let outcome = self.stage(kind, name, environment, lines).demand(self.cx, &self.latest)?;
        self.advance(&[outcome]);
        Ok(())
    }
}

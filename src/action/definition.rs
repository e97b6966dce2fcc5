//! What an action declares: its command, its variables and its files.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Key;
use graphrun_kernels::is_secret_variable;

use super::tree::{Origin, Tree};
use crate::recipe::{Files, depend_on_machine, keyed_driver_variables};

#[derive(Clone)]
pub struct Action {
    /// The node's name, and the nodes that it follows in the graph.
    pub name: String,
    pub after: Vec<Digest>,
    /// What the outcome depends on apart from the other fields and the trace.
    pub key: Key,
    /// The program and its arguments. A name without `/` is looked up on `PATH`.
    pub words: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    /// The variables that the command gets from graphrun's own environment. Keys have only their digests.
    pub(super) inherited: BTreeMap<String, String>,
    pub(super) search_path: String,
    pub tree: Tree,
    /// The folder of the tree in which the command starts.
    pub folder: String,
    /// Whether every file of the tree counts, and not only those that the command uses.
    pub counts_unread_files: bool,
    /// Whether the command gets the drivers' variables, and a folder for their compilers' caches.
    pub uses_drivers: bool,
    /// The seconds after which a run is ended. Only a run that took too long depends on them.
    pub limit: Option<f64>,
}

impl Action {
    /// `env` holds the variables that the manifest gives. Their values appear in keys and messages.
    pub fn new(
        files: &Files,
        key: Key,
        words: Vec<String>,
        env: BTreeMap<String, String>,
        tree: Tree,
    ) -> Result<Self> {
        let search_path = files.search_path(&env)?;
        let folder = tree.start.clone();
        let (name, after, counts_unread_files, uses_drivers, limit) = Default::default();
        Ok(Self {
            name,
            after,
            key,
            words,
            env,
            inherited: BTreeMap::new(),
            search_path,
            tree,
            folder,
            counts_unread_files,
            uses_drivers,
            limit,
        })
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    pub fn inherit_variable(&mut self, files: &Files, name: &str) -> Result<()> {
        self.inherited.extend(inherited(files, name)?.map(|value| (name.into(), value)));
        Ok(())
    }

    pub fn command_line(&self) -> String {
        command_line(&self.words)
    }

    /// The part of the key that is known before the command runs.
    pub fn declared_key(&self, files: &Files) -> Result<Key> {
        let mut key =
            self.key.clone().text("command", self.command_line()).text("folder", &self.folder);
        for (name, value) in &self.env {
            key = key.text(format!("variable {name}"), value);
        }
        for (name, value) in &self.inherited {
            key = key.content(format!("variable {name}"), Digest::of(value));
        }
        if self.uses_drivers {
            depend_on_machine(files)?;
            for (name, digest) in keyed_driver_variables() {
                key = key.content(format!("variable {name}"), *digest);
            }
        }
        for (path, file) in self.tree.files.iter().filter(|_| self.counts_unread_files) {
            let is_found = matches!(file.origin, Origin::Found(_));
            key = key.content(path, Digest::of_value(&(file.content, is_found)));
        }
        // A trace moves with its project, but a path in a command does not.
        let project = files.anchors()?.project;
        let names_project =
            self.words.iter().chain(self.env.values()).any(|text| text.contains(&project));
        Ok(key.text("names the project's folder", names_project))
    }
}

/// The value of a variable that a command asks for, unless every command has its own or it is a credential.
pub fn inherited(files: &Files, name: &str) -> Result<Option<String>> {
    if ["HOME", "TMPDIR", "PATH", "PWD", "LANG", "TZ"].contains(&name) {
        return Ok(None);
    }
    // A count such as `NUM_TOKENS` only has a credential's name.
    let is_plain =
        |value: &String| value.parse::<u32>().is_ok() || !is_secret_variable(name, value.as_ref());
    Ok(files.variable(name)?.filter(is_plain))
}

/// The words as a shell would need them, for keys and messages.
pub fn command_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| format!("{words:?}"))
}

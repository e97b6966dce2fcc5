//! A program with all that the user has said about it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::dataset::Dataset;
use super::meta::{Command, Meta, Variables, text};
use super::provider::Declared;
use super::query::{Dependency, dependencies};
use super::repository::{Entry, Repositories};
use crate::frontend::manifest::{self, CkTable};
use crate::input::choices::Choices;
use crate::input::document::{Document, Place};
use crate::input::error::{refusal, suggestion};
use crate::recipe::files::Files;
use crate::recipe::target::need;

pub const THRESHOLD: &str = "CK_ABS_DIFF_THRESHOLD";

pub struct Program {
    pub meta: Meta,
    /// The manifest as written, for hooks.
    pub raw: Value,
    pub place: Place,
    pub entry: Entry,
    pub choices: Choices,
    /// The `[ck]` table, without its providers.
    pub settings: CkTable,
    settings_place: Place,
    pub providers: Vec<Declared>,
}

/// One way to run a program, with every choice made.
pub struct Invocation<'a> {
    pub name: &'a str,
    pub command: &'a Command,
    /// Where the command is defined.
    pub place: Place,
    pub dataset: Option<Dataset>,
    pub variables: Variables,
}

impl Program {
    pub fn read(
        document: &Arc<Document>,
        own_manifest: Option<&Arc<Document>>,
        choices: &Choices,
    ) -> Result<Self> {
        let (meta, place): (Meta, _) = (document.parse()?, document.root());
        if meta.run_cmds.is_empty() {
            return Err(
                place.error("this has no `run_cmds`, so it is not a CK program that can run")
            );
        }
        if let Some(name) =
            choices.ck.command.as_ref().filter(|name| !meta.run_cmds.contains_key(*name))
        {
            let hint = suggestion(name, meta.run_cmds.keys().map(String::as_str));
            return Err(refusal(format!("there is no command `{name}`{hint}{}", commands(&meta))));
        }
        let mut settings =
            own_manifest.map(|own| manifest::ck_table(own)).transpose()?.unwrap_or_default();
        let settings_place = own_manifest.unwrap_or(document).root().at("ck");
        let providers = std::mem::take(&mut settings.provider).into_iter().map(|(name, table)| {
            Declared::new(settings_place.at("provider").at(&name), name, table)
        });
        Ok(Self {
            providers: providers.collect::<Result<_>>()?,
            meta,
            raw: document.parse()?,
            place,
            entry: Entry::of_manifest(&document.path)?,
            choices: choices.clone(),
            settings,
            settings_place,
        })
    }

    /// The command to run, unless that is still open.
    pub fn command_name(&self) -> Option<&str> {
        let only = self.meta.run_cmds.keys().next().filter(|_| self.meta.run_cmds.len() == 1);
        self.choices.ck.command.as_ref().or(only).map(String::as_str)
    }

    /// What the chosen command depends on, or else what any does.
    pub fn possible_dependencies(&self) -> Vec<Dependency> {
        let chosen = |name: &&String| self.command_name().is_none_or(|chosen| chosen == *name);
        let of = |name: &String| self.dependencies(name);
        self.meta.run_cmds.keys().filter(chosen).flat_map(of).collect()
    }

    /// What a command depends on, before its dataset has a say.
    pub fn dependencies(&self, command: &str) -> Vec<Dependency> {
        dependencies(&self.meta, command, &self.variables(self.meta.run_cmds.get(command), None))
    }

    /// The targets of `graphrun.toml` that publish its repositories and providers.
    pub fn needed_targets(&self) -> Vec<(String, Place)> {
        let repositories = self.settings.repositories.iter().enumerate();
        let mut needs: Vec<_> = repositories
            .filter_map(|(index, path)| {
                need(path, || self.settings_place.at("repositories").at(index))
            })
            .collect();
        for dependency in
            self.possible_dependencies().iter().filter(|_| self.choices.ck.with.is_none())
        {
            let provider =
                self.providers.iter().find(|provider| provider.answers(&dependency.query));
            needs.extend(provider.and_then(Declared::need));
        }
        needs
    }

    pub fn repositories<'a>(&self, files: &'a Files<'a>) -> Result<Repositories<'a>> {
        let declared: Vec<_> = self.settings.repositories.iter().map(PathBuf::from).collect();
        for (index, folder) in declared.iter().enumerate() {
            if files.names_in(folder)?.is_none() {
                return Err(self
                    .settings_place
                    .at("repositories")
                    .at(index)
                    .error(files.missing(folder)));
            }
        }
        Repositories::open(files, &self.entry, &declared)
    }

    pub fn invocation(&self, files: &Files, repositories: &Repositories) -> Result<Invocation<'_>> {
        let name = self.command_name().ok_or_else(|| {
            refusal(format!(
                "the program has several commands; choose one:{}",
                commands(&self.meta)
            ))
        })?;
        let command = &self.meta.run_cmds[name];
        let dataset =
            Dataset::choose(files, repositories, command, self.choices.ck.dataset.as_deref())?;
        let variables = self.variables(Some(command), dataset.as_ref());
        Ok(Invocation {
            name,
            command,
            place: self.place.at("run_cmds").at(name),
            dataset,
            variables,
        })
    }

    /// The run variables. A later source outranks an earlier one.
    pub fn variables(&self, command: Option<&Command>, dataset: Option<&Dataset>) -> Variables {
        let mut variables = dataset.map(|dataset| dataset.variables.clone()).unwrap_or_default();
        variables.extend(self.meta.run_vars.clone());
        variables.extend(command.into_iter().flat_map(|command| command.run_vars.clone()));
        variables.extend(self.choices.set.iter().map(|(name, given)| {
            // Hooks see a number as one, unless the program would then see other text.
            let number =
                given.parse().map(Value::Number).ok().filter(|number| text(number) == *given);
            (name.clone(), number.unwrap_or_else(|| given.as_str().into()))
        }));
        variables
            .extend(command.into_iter().flat_map(|command| command.run_time.run_set_env2.clone()));
        variables
    }
}

fn commands(meta: &Meta) -> String {
    meta.run_cmds.keys().map(|name| format!("\n  --command {name}")).collect()
}

/// The largest absolute difference that the variables allow an output, if they say.
pub fn threshold(variables: &Variables) -> Result<Option<f64>> {
    let parse = |value: &Value| {
        let number = text(value).trim().parse().ok().filter(|n: &f64| *n >= 0.0 && n.is_finite());
        number.ok_or_else(|| {
            refusal(format!("{THRESHOLD} is {value}, and must be a number, 0 or more"))
        })
    };
    variables.get(THRESHOLD).map(parse).transpose()
}

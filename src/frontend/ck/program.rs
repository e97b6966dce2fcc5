//! A CK program together with the user's settings and options for it.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::format::{
    Command, Dataset, Dependency, Entry, Meta, Repositories, Variables, dependencies, finite, text,
};
use super::providers::DeclaredProvider;
use super::table::CkTable;
use crate::input::{Assignments, Choices, Place, Values, refusal};
use crate::recipe::{Files, need};

pub const THRESHOLD: &str = "CK_ABS_DIFF_THRESHOLD";
/// The variable that says how often a program repeats its work within one run.
pub const REPEAT: &str = "CT_REPEAT_MAIN";
/// The name under which `--tune` lists the compiler's flags.
pub const FLAGS: &str = "flags";

pub struct CkProgram {
    pub meta: Meta,
    /// The manifest as plain JSON, which hooks receive.
    pub raw: Value,
    pub place: Place,
    pub entry: Entry,
    pub choices: Choices,
    /// The `[ck]` table, without its providers.
    pub settings: CkTable,
    pub settings_place: Place,
    pub providers: Vec<DeclaredProvider>,
}

/// One way to run a program, with every choice made.
#[derive(Clone)]
pub struct Invocation<'a> {
    pub name: &'a str,
    pub command: &'a Command,
    /// Where the command is defined.
    pub place: Place,
    pub dataset: Option<Dataset>,
    pub variables: Variables,
    /// The values of `--set`, followed by those of the variant that is being tuned.
    pub set: Assignments,
    /// The compiler's flags.
    pub flags: String,
    /// The values of the names that `--tune` lists. The program as it is has none.
    pub params: Values,
}

impl Invocation<'_> {
    /// The command and the dataset, as the results name them.
    pub fn problem(&self) -> Values {
        let dataset =
            self.dataset.iter().map(|dataset| ("dataset".into(), (&*dataset.label()).into()));
        [("command".into(), self.name.into())].into_iter().chain(dataset).collect()
    }
}

impl CkProgram {
    /// The command that `--command` names, or the program's only one. `None` if the user still has
    /// to choose.
    pub fn command_name(&self) -> Option<&str> {
        let only = self.meta.run_cmds.keys().next().filter(|_| self.meta.run_cmds.len() == 1);
        self.choices.ck.command.as_ref().or(only).map(String::as_str)
    }

    /// The dependencies of the chosen command, or of all commands if none is chosen.
    pub fn possible_dependencies(&self) -> Vec<Dependency> {
        let chosen = |name: &&String| self.command_name().is_none_or(|chosen| chosen == *name);
        let of = |name: &String| self.dependencies(name);
        self.meta.run_cmds.keys().filter(chosen).flat_map(of).collect()
    }

    /// The dependencies of a command, leaving aside the variables that a dataset may set.
    pub fn dependencies(&self, command: &str) -> Vec<Dependency> {
        let variables = self.variables(&self.choices.set, self.meta.run_cmds.get(command), None);
        dependencies(&self.meta, command, &variables)
    }

    /// The targets of `graphrun.toml` that publish the program's repositories and providers.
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
            needs.extend(provider.and_then(DeclaredProvider::need));
        }
        needs
    }

    pub fn repositories<'a>(&self, files: &'a Files<'a>) -> Result<Repositories<'a>> {
        let declared: Vec<_> = self.settings.repositories.iter().map(PathBuf::from).collect();
        for (index, folder) in declared.iter().enumerate() {
            if files.names_in(folder)?.is_none() {
                let place = self.settings_place.at("repositories").at(index);
                return Err(place.error(files.missing(folder)));
            }
        }
        Repositories::open(files, &self.entry, &declared)
    }

    pub fn is_tuned(&self) -> bool {
        !self.choices.ck.tune.is_empty()
    }

    /// The invocation with these values of the names that `--tune` lists.
    pub fn invocation(
        &self,
        repositories: &Repositories,
        mut set: Assignments,
        params: &Values,
    ) -> Result<Invocation<'_>> {
        let mut flags = self.settings.flags.clone();
        for (name, value) in params {
            match name == FLAGS {
                true => flags = format!("{flags} {value}").trim().into(),
                false => set.push(name.clone(), value.to_string()),
            }
        }
        let name = self.command_name().ok_or_else(|| {
            refusal(format!(
                "the program has several commands; choose one:{}",
                self.meta.command_options()
            ))
        })?;
        let command = &self.meta.run_cmds[name];
        let dataset = Dataset::choose(repositories, command, self.choices.ck.dataset.as_deref())?;
        let variables = self.variables(&set, Some(command), dataset.as_ref());
        Ok(Invocation {
            name,
            command,
            place: self.place.at("run_cmds").at(name),
            dataset,
            variables,
            set,
            flags,
            params: params.clone(),
        })
    }

    /// Merges the run variables of the dataset, the manifest, the command, `set` and
    /// `run_set_env2`. A later source overrides an earlier one.
    pub fn variables(
        &self,
        set: &Assignments,
        command: Option<&Command>,
        dataset: Option<&Dataset>,
    ) -> Variables {
        let mut variables = dataset.map(|dataset| dataset.variables.clone()).unwrap_or_default();
        variables.extend(self.meta.run_vars.clone());
        variables.extend(command.into_iter().flat_map(|command| command.run_vars.clone()));
        variables.extend(set.iter().map(|(name, given)| {
            // A value is passed to hooks as a number only if it prints back as the same text.
            let number =
                given.parse().map(Value::Number).ok().filter(|number| text(number) == *given);
            (name.clone(), number.unwrap_or_else(|| given.as_str().into()))
        }));
        variables
            .extend(command.into_iter().flat_map(|command| command.run_time.run_set_env2.clone()));
        variables
    }
}

/// The largest absolute difference that an output may have from its reference, if the variables set
/// one.
pub fn threshold(variables: &Variables) -> Result<Option<f64>> {
    let Some(value) = variables.get(THRESHOLD) else { return Ok(None) };
    let invalid = || refusal(format!("{THRESHOLD} is {value}, and must be a number, 0 or more"));
    finite(value).filter(|number| *number >= 0.0).map(Some).ok_or_else(invalid)
}

//! The recipe of a CK program, which is built, run, post-processed and validated as its manifest
//! says.

use anyhow::Result;
use indexmap::IndexMap;

use super::ck::dataset::Dataset;
use super::ck::query::admits_linux;
use super::ck_program::{CkProgram, FLAGS, Invocation, THRESHOLD};
use super::pipeline::FinishedRun;
use super::providers::resolve::{is_present, resolve};
use crate::input::error::suggestion;
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::{Plan, Prerequisite, Product, ProgramCommand, Recipe, SweepSize};

impl CkProgram {
    /// Warns about each `--set` or `--tune` that may have no effect. An unknown name is not an error, since a
    /// program can read variables that its manifest does not mention.
    fn warn_of_new_variables(&self, cx: &Context, invocation: &Invocation) {
        let of_dataset = invocation.dataset.iter().map(|dataset| &dataset.variables);
        let lists =
            [&self.meta.run_vars, &self.meta.build_compiler_vars, &invocation.command.run_vars];
        let known: Vec<_> = lists
            .into_iter()
            .chain(of_dataset)
            .flat_map(|list| list.keys())
            .map(String::as_str)
            .collect();
        let set = self.choices.set.iter().map(|(name, _)| ("--set", name));
        let tuned = self.choices.ck.tune.iter().filter(|(name, _)| name != FLAGS);
        for (option, name) in set.chain(tuned.map(|(name, _)| ("--tune", name))) {
            if invocation.command.run_time.run_set_env2.contains_key(name) {
                cx.warn(format!(
                    "{option} {name} is outranked by the manifest's `run_set_env2`, as in CK"
                ));
            } else if !known.contains(&&**name) && name != THRESHOLD {
                let hint = suggestion(name, known.iter().copied());
                cx.warn(format!(
                    "{option} {name} is passed on, though the manifest has no such variable{hint}"
                ));
            }
        }
    }
}

impl Recipe for CkProgram {
    fn kind(&self) -> &'static str {
        "program"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        if !admits_linux(&self.meta.only_for_target_os_tags) {
            return Err(self
                .place
                .at("only_for_target_os_tags")
                .error("the program is not for Linux"));
        }
        // Missing dependencies are reported first, since choosing a command or a dataset would not
        // help while they are missing.
        let certain = self.dependencies(self.command_name().unwrap_or_default());
        let repositories = self.repositories(&cx.files)?;
        resolve(cx, &repositories, &self.providers, certain)?;
        let invocation = self.invocation(&cx.files, &repositories)?;
        self.warn_of_new_variables(cx, &invocation);
        if !self.choices.ck.tune.is_empty() {
            return self.tune(cx);
        }
        let publish =
            |own: FinishedRun| own.pipeline.publish(&own.built, &own.run, &own.report, None);
        self.run_variant(cx, &Default::default(), publish).map_err(|failure| failure.error)
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        let mut found = IndexMap::new();
        for dependency in self.possible_dependencies() {
            let present = is_present(files, &self.providers, &dependency.query)?;
            *found.entry(dependency.name).or_insert(true) &= present;
        }
        plan.needs.extend(found.into_iter().map(|(name, found)| Prerequisite { name, found }));
        // A repository that has yet to be fetched has no datasets to list.
        let repositories = self.repositories(files).ok();
        for (name, command) in &self.meta.run_cmds {
            let tags = command.dataset_tags.clone();
            let datasets = repositories
                .iter()
                .filter(|_| !tags.is_empty())
                .map(|all| Dataset::with_tags(files, all, &tags));
            let datasets = datasets
                .collect::<Result<Vec<_>>>()?
                .concat()
                .into_iter()
                .map(|entry| entry.name)
                .collect();
            plan.commands.push(ProgramCommand { name: name.clone(), dataset_tags: tags, datasets });
        }
        if !self.choices.ck.tune.is_empty() {
            let (space, name) = (self.space()?, self.entry.name.clone());
            plan.sweeps.push(SweepSize {
                name,
                permutations: space.permutations(),
                valid: space.len(),
                problems: 1,
            });
        }
        Ok(())
    }

    fn measures(&self) -> bool {
        true
    }
}

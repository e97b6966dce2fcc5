//! The recipe of a CK program, which is built, run, post-processed and validated as its manifest
//! says.

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::Timing;
use graphrun_tune::{Parameter, Space, Value};
use indexmap::IndexMap;

use super::format::{Dataset, admits_linux};
use super::pipeline::{Pipeline, Sampling, copy_old_references};
use super::program::{CkProgram, FLAGS, Invocation, THRESHOLD};
use super::providers::{is_present, resolve};
use super::runner::CkRunner;
use crate::input::{Values, refusal, suggestion};
use crate::recipe::{
    CkCommand, Context, Files, Plan, Prerequisite, Product, Recipe, with_temporary_store,
};
use crate::results::DeviceInfo;
use crate::sweep::{self, ProblemOf, ProblemsOf, Runner, Settings};
use crate::targets::program::host;

impl CkProgram {
    /// The variants that `--tune` lists.
    fn space(&self) -> Result<Space> {
        let parameter = |(name, values): (&str, Value)| match values {
            _ if self.choices.set.iter().any(|(set, _)| set == name) => Err(refusal(format!(
                "--tune {name} and --set {name} both give it a value; drop one"
            ))),
            Value::List(values) if !values.is_empty() => {
                Ok(Parameter { name: name.into(), values: values.to_vec() })
            }
            _ => Err(refusal(format!(
                "--tune {name}: give a list of values, as in '{name}=[8,16]' or 'flags=[\"-O1\",\"-O3\"]'"
            ))),
        };
        let params = self.choices.ck.tune.values().map(parameter).collect::<Result<_>>()?;
        Space::new(params, &[], &|_| None).map_err(|error| refusal(format!("--tune: {error}")))
    }

    /// Warns about each `--set` or `--tune` that may have no effect. An unknown name is not an error, since a
    /// program can read variables that its manifest does not mention.
    fn warn_of_new_variables(&self, cx: &Context, invocation: &Invocation) {
        let of_dataset = invocation.dataset.iter().map(|dataset| &dataset.variables);
        let lists =
            [&self.meta.run_vars, &self.meta.build_compiler_vars, &invocation.command.run_vars];
        let lists = lists.into_iter().chain(of_dataset);
        let known = Vec::from_iter(lists.flat_map(|list| list.keys()).map(String::as_str));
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
        cx.require_local("without --with, a host program")?;
        if !admits_linux(&self.meta.only_for_target_os_tags) {
            let place = self.place.at("only_for_target_os_tags");
            return Err(place.error("the program is not for Linux"));
        }
        if !cx.run.policy.dry_run {
            copy_old_references()?;
        }
        // Missing dependencies are reported first, since choosing a command or a dataset would not
        // help while they are missing.
        let certain = self.dependencies(self.command_name().unwrap_or_default());
        let repositories = self.repositories(&cx.files)?;
        let way_out = || self.advice_to_use_library(&repositories, cx.run.origin);
        resolve(cx, &repositories, &self.providers, certain, way_out)?;
        let (space, repeats) = (Arc::new(self.space()?), self.choices.ck.repeats);
        let pipeline = Pipeline::new(cx, self, &repositories, &Values::new())?;
        self.warn_of_new_variables(cx, &pipeline.invocation);

        // The program runs as it is first, since that may have to record the variants' reference.
        let sampling = &Sampling { repeats, is_trial: self.is_tuned(), ..Sampling::default() };
        let plain = &pipeline.finished_as_set(sampling)?;
        let (runner, values) = (CkRunner { plain, sampling }, plain.pipeline.invocation.problem());
        let problem =
            ProblemOf::new(String::new(), values, space, Box::new(runner) as Box<dyn Runner>);
        let settings =
            Settings { timing: Timing { repeats, ..Timing::default() }, ..Settings::default() };
        let device = plain.run.device.map_or_else(host::describe, DeviceInfo::from);
        let sweep =
            sweep::run(cx, &self.place, device, &settings, |_| Ok(ProblemsOf::one(problem)))?;
        let winner = sweep.results.best.first().map(|best| best.winner.params.clone());
        runner.finish(&winner.unwrap_or_default(), sampling)?.publish(sweep)
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        let mut found = IndexMap::new();
        with_temporary_store(&self.entry.name, files.facts(), |cx| {
            for dependency in self.possible_dependencies() {
                let present = is_present(cx, &self.providers, &dependency.query)?;
                *found.entry(dependency.name).or_insert(true) &= present;
            }
            Ok(())
        })?;
        plan.needs.extend(found.into_iter().map(|(name, found)| Prerequisite { name, found }));
        // A repository that has yet to be fetched has no datasets to list.
        let repositories = self.repositories(files).ok();
        for (name, command) in &self.meta.run_cmds {
            let tags = command.dataset_tags.clone();
            let entries = match &repositories {
                Some(all) if !tags.is_empty() => Dataset::with_tags(all, &tags)?,
                _ => Vec::new(),
            };
            let datasets = entries.into_iter().map(|entry| entry.name).collect();
            plan.commands.push(CkCommand { name: name.clone(), dataset_tags: tags, datasets });
        }
        if self.is_tuned() {
            plan.add_sweep(&self.entry.name, &self.space()?, 1);
        }
        Ok(())
    }

    fn measures(&self) -> bool {
        true
    }
}

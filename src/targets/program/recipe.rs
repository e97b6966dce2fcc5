//! The recipe of a CK program, which is built, run, post-processed and validated as its manifest
//! says.

use anyhow::Result;
use indexmap::IndexMap;

use super::ck::dependency::dependencies;
use super::ck::query::admits_linux;
use super::ck_program::{CkProgram, Invocation, THRESHOLD, threshold};
use super::pipeline::Pipeline;
use super::providers::resolve::{is_present, resolve};
use crate::input::error::suggestion;
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::{Plan, Prerequisite, Product, Recipe};

impl CkProgram {
    /// Warns about each `--set` that may have no effect. An unknown name is not an error, since a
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
        for (name, _) in self.choices.set.iter() {
            if invocation.command.run_time.run_set_env2.contains_key(name) {
                cx.warn(format!(
                    "--set {name} is outranked by the manifest's `run_set_env2`, as in CK"
                ));
            } else if !known.contains(&&**name) && name != THRESHOLD {
                let hint = suggestion(name, known.iter().copied());
                cx.warn(format!(
                    "--set {name} is passed on, though the manifest has no such variable{hint}"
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
        resolve(&cx.files, &self.providers, certain)?;
        let repositories = self.repositories(&cx.files)?;
        let invocation = self.invocation(&cx.files, &repositories)?;
        self.warn_of_new_variables(cx, &invocation);
        threshold(&invocation.variables)?;
        let wanted = dependencies(&self.meta, invocation.name, &invocation.variables);
        let resolved = resolve(&cx.files, &self.providers, wanted)?;

        let mut pipeline = Pipeline::new(cx, self, &repositories, &invocation, &resolved)?;
        pipeline.build()?;
        let built = pipeline.tree.clone();
        let run = pipeline.run()?;
        let report = pipeline.validate(&run)?;
        pipeline.publish(&built, &run, &report)
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        let mut found = IndexMap::new();
        for dependency in self.possible_dependencies() {
            let present = is_present(files, &self.providers, &dependency.query)?;
            *found.entry(dependency.name).or_insert(true) &= present;
        }
        plan.needs.extend(found.into_iter().map(|(name, found)| Prerequisite { name, found }));
        Ok(())
    }

    fn measures(&self) -> bool {
        true
    }
}

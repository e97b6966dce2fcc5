//! A program as a target: built, run, post-processed and validated as its manifest says.

use anyhow::Result;
use indexmap::IndexMap;

use super::program::{Invocation, Program, THRESHOLD, threshold};
use super::provider;
use super::query::{admits_linux, dependencies};
use super::workshop::Workshop;
use crate::input::error::{refusal, suggestion};
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::{Plan, Prerequisite, Product, Recipe};

pub fn of(program: Program) -> Result<Box<dyn Recipe>> {
    if let Some(option) = program.choices.search.first_given() {
        return Err(refusal(format!(
            "{option} is for kernels, so a CK program takes it only with --with"
        )));
    }
    Ok(Box::new(program))
}

impl Program {
    /// A program may read any variable, so one that its manifest does not mention is no error.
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

impl Recipe for Program {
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
        // Missing dependencies come before open choices, which they would make pointless.
        let certain = self.dependencies(self.command_name().unwrap_or_default());
        provider::resolve(&cx.files, &self.providers, certain)?;
        let repositories = self.repositories(&cx.files)?;
        let invocation = self.invocation(&cx.files, &repositories)?;
        self.warn_of_new_variables(cx, &invocation);
        threshold(&invocation.variables)?;
        let wanted = dependencies(&self.meta, invocation.name, &invocation.variables);
        let resolved = provider::resolve(&cx.files, &self.providers, wanted)?;

        let mut workshop = Workshop::new(cx, self, &repositories, &invocation, &resolved)?;
        workshop.build()?;
        let built = workshop.tree.clone();
        let run = workshop.run()?;
        let verdict = workshop.validate(&run)?;
        workshop.publish(&built, &run, &verdict)
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        let mut found = IndexMap::new();
        for dependency in self.possible_dependencies() {
            let present = provider::is_present(files, &self.providers, &dependency.query)?;
            *found.entry(dependency.name).or_insert(true) &= present;
        }
        plan.needs.extend(found.into_iter().map(|(name, found)| Prerequisite { name, found }));
        Ok(())
    }

    fn measures(&self) -> bool {
        true
    }
}

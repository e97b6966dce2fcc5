//! A program as a target: built, run, post-processed and validated as its manifest says.

use anyhow::Result;
use indexmap::IndexMap;

use super::program::Program;
use super::provider;
use crate::context::Context;
use crate::error::refusal;
use crate::files::Files;
use crate::target::{Dependency, Plan, Product, Recipe};

pub fn of(program: Program) -> Result<Box<dyn Recipe>> {
    if let Some(option) = program.choices.tuning_option() {
        return Err(refusal(format!(
            "{option} is for kernels, so a CK program takes it only with --with"
        )));
    }
    Ok(Box::new(program))
}

impl Recipe for Program {
    fn kind(&self) -> &'static str {
        "program"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        // Missing dependencies come before open choices, which they would make pointless.
        let certain = self.dependencies(self.command_name().unwrap_or_default());
        provider::resolve(&cx.files, &self.providers, certain)?;
        Err(refusal("a CK program runs only with --with"))
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        let mut found = IndexMap::new();
        for dependency in self.possible_dependencies() {
            let present = provider::is_present(files, &self.providers, &dependency.query)?;
            *found.entry(dependency.name).or_insert(true) &= present;
        }
        plan.needs.extend(found.into_iter().map(|(name, found)| Dependency { name, found }));
        Ok(())
    }

    fn measures(&self) -> bool {
        true
    }
}

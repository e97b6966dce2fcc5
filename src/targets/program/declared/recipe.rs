//! Makes a `[program.NAME]` target: sweeps each of its problems, and publishes the winners.

use std::sync::Arc;

use anyhow::Result;

use super::runner::WholeProgramRunner;
use super::spec::WholeProgram;
use crate::input::Scope;
use crate::recipe::{Context, Files, Plan, Product, Recipe};
use crate::sweep::{self, ProblemOf, Runner, SweptProblems};
use crate::targets::program::host;

impl Recipe for WholeProgram {
    fn kind(&self) -> &'static str {
        "program"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        cx.require_local("a program")?;
        if cx.run.choices.search.flush_cache {
            cx.warn("--flush-cache has no effect on a program");
        }
        let problems = &self.common.problems;
        let outputs = sweep::run(cx, &self.place, host::describe(), &self.settings, |settings| {
            let each = problems.iter().map(move |problem @ (label, vars)| {
                let space = Arc::new(self.common.space(&Scope::default().with(vars))?);
                let runner =
                    WholeProgramRunner::new(cx, self, settings.timing.clone(), problem, &space)?;
                let runner: Box<dyn Runner> = Box::new(runner);
                Ok(ProblemOf::new(label.clone(), vars.clone(), space, runner))
            });
            Ok(SweptProblems { count: problems.len() as u64, each: Box::new(each) })
        })?;
        outputs.publish(
            Default::default(),
            self.common.how_to_check().filter(|_| !self.outputs.is_empty()),
        )
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        let scope = Scope::default().with(&self.common.problems[0].1);
        for script in self.build_script(&scope)?.iter().chain([&self.run_script(&scope)?]) {
            // A parameter may choose the program, and then there is no one name to look for.
            if !script.program_name().contains('{') {
                script.plan(files, plan)?;
            }
        }
        self.common.outline(&Scope::default(), plan)
    }

    fn measures(&self) -> bool {
        true
    }
}

//! Makes a kernel target: sweeps each of its problems, and publishes the trials and the winners.

use anyhow::{Result, bail};
use graphrun_kernels::{Status, TIME_MS};
use parking_lot::Mutex;

use super::model::{FailurePolicy, KernelTarget, Problems};
use super::nodes::build;
use super::outputs::{KernelOutputs, no_winner};
use super::sweep::{self, Sweep};
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::{Plan, Product, Recipe, Target};

impl Target {
    /// The kernel that this target tunes, if it is a kernel target.
    pub fn as_kernel(&self) -> Option<&KernelTarget> {
        self.recipe.as_any()?.downcast_ref()
    }
}

impl Recipe for KernelTarget {
    fn kind(&self) -> &'static str {
        "kernel"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        self.workload.check(cx)?;
        let pool = cx.pool()?;
        build::open_packs(cx, &self.settings.packs, pool.device());
        let mut settings = self.settings.clone();
        settings.timing.flush_cache |= cx.run.choices.search.flush_cache;
        if cx.run.winners.is_some() {
            sweep::configure_for_verification(&mut settings);
        }
        let Problems { count, each } = self.workload.problems(cx, pool.device())?;
        let mut outputs = KernelOutputs::new(cx, pool.device(), &settings);
        for problem in each {
            let Some(problem) = sweep::only_recorded_winner(problem?, cx.run.winners)? else {
                continue;
            };
            let sweep = Sweep {
                cx,
                pool,
                settings: &settings,
                problem: &problem,
                fastest_ms: Mutex::default(),
            };
            let mut trials = sweep.search(1.0 / count as f64)?;
            let winner = sweep.choose(&mut trials)?;
            if winner.is_none() && settings.failure_policy == FailurePolicy::NeedsWinner {
                bail!(no_winner(&self.place.line(), &problem, &trials));
            }
            let objective = &settings.objective.name;
            if winner.as_ref().is_some_and(|winner| {
                objective != TIME_MS && !winner.best.metrics.contains_key(objective)
            }) {
                return Err(self.place.at("metrics").at(objective).error(format!(
                    "the objective `{objective}` is a finite number for no valid variant, so none can win; does it divide by zero?"
                )));
            }
            outputs.add(&problem, trials, winner);
        }
        let mut failed = outputs
            .results
            .trials
            .iter()
            .filter(|trial| !matches!(trial.status, Status::Ok | Status::Skipped));
        if matches!(
            settings.failure_policy,
            FailurePolicy::AnyFailure | FailurePolicy::FirstFailure
        ) && let Some(first) = failed.next()
        {
            bail!(
                "{} of {} trials failed ({}); the first:\n{}",
                failed.count() + 1,
                outputs.results.trials.len(),
                self.place.line(),
                first.describe_failure()
            );
        }
        let reports = self.workload.reports(&outputs.results)?;
        outputs.publish(reports)
    }

    fn plan(&self, files: &Files, plan: &mut Plan) -> Result<()> {
        self.workload.outline(files, plan)
    }

    fn as_any(&self) -> Option<&dyn std::any::Any> {
        Some(self)
    }

    fn measures(&self) -> bool {
        true
    }
}

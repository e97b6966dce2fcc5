//! Makes a kernel target: sweeps each of its problems, and publishes the trials and the winners.

use anyhow::{Result, bail};
use graphrun_kernels::HeaderSearch;
use graphrun_kernels::worker::Pool;

use super::model::{FailurePolicy, KernelTarget, Problems, Settings};
use super::nodes::{bandwidth, build};
use super::outputs::SweepOutputs;
use super::runner::KernelRunner;
use super::sweep::{self, Runner};
use crate::recipe::context::Context;
use crate::recipe::files::Files;
use crate::recipe::target::{Plan, Product, Recipe, Target};

impl Target {
    /// The kernel that this target tunes, if it is a kernel target.
    pub fn as_kernel(&self) -> Option<&KernelTarget> {
        self.recipe.as_any()?.downcast_ref()
    }
}

impl KernelTarget {
    /// Sweeps each problem in turn. `outputs` gets every trial, even those of a problem that fails.
    fn sweep_problems(
        &self,
        cx: &Context,
        pool: &Pool,
        settings: &Settings,
        outputs: &mut SweepOutputs,
    ) -> Result<()> {
        let Problems { count, each } = self.workload.problems(cx, pool.device())?;
        let headers = &HeaderSearch::new(pool.device());
        for problem in each {
            let Some(problem) = sweep::only_recorded_winner(problem?, cx.run.winners)? else {
                continue;
            };
            let (label, is_own_winner) = (problem.label.clone(), problem.space.params().is_empty());
            let references = Default::default();
            let problem = problem.map(|variants| -> Box<dyn Runner> {
                Box::new(KernelRunner {
                    cx,
                    pool,
                    settings,
                    headers,
                    label,
                    variants,
                    references,
                    is_own_winner,
                })
            });
            outputs.sweep(&problem, count, &self.place)?;
        }
        let trials = &outputs.results.trials;
        let mut failed = trials.iter().filter(|trial| trial.has_failed());
        if matches!(
            settings.failure_policy,
            FailurePolicy::AnyFailure | FailurePolicy::FirstFailure
        ) && let Some(first) = failed.next()
        {
            bail!(
                "{} of {} trials failed ({}); the first:\n{}",
                failed.count() + 1,
                trials.len(),
                self.place.line(),
                first.describe_failure()
            );
        }
        Ok(())
    }
}

impl Recipe for KernelTarget {
    fn kind(&self) -> &'static str {
        "kernel"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        self.workload.check(cx)?;
        let pool = cx.pool(self.workload.language())?;
        build::open_packs(cx, &self.settings.packs, pool.device());
        let mut settings = self.settings.clone();
        settings.timing.flush_cache |= cx.run.choices.search.flush_cache;
        if cx.run.winners.is_some() {
            sweep::configure_for_verification(&mut settings);
        }
        let mut outputs = SweepOutputs::new(cx, pool.device().into(), &settings);
        if let Err(error) = self.sweep_problems(cx, pool, &settings, &mut outputs) {
            outputs.keep_as_failed();
            return Err(error);
        }
        if outputs.results.best.iter().any(|best| best.metrics.contains_key(bandwidth::RATE)) {
            outputs.results.bandwidth_gb_s = bandwidth::of_device(cx, pool)?;
        }
        let reports = self.workload.reports(&outputs.results)?;
        let advice = self.workload.advice(pool.device(), &outputs.results);
        let mut product = outputs.publish(reports, self.workload.how_to_check())?;
        product.summary.extend(advice.map(|line| format!("\n  {line}")));
        Ok(product)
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

//! Makes a kernel target: sweeps each of its problems, and publishes the trials and the winners.

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::HeaderSearch;

use super::model::{KernelTarget, Problems};
use super::nodes::{bandwidth, build};
use super::runner::KernelRunner;
use crate::recipe::{Context, Files, Plan, Product, Recipe, Target};
use crate::sweep::{self, SweptProblems};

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
        let pool = cx.pool(self.workload.language())?;
        build::open_packs(cx, &self.settings.packs, pool.device());
        let headers = &HeaderSearch::new(pool.device());
        let mut outputs =
            sweep::run(cx, &self.place, pool.device().into(), &self.settings, |settings| {
                let Problems { count, each } = self.workload.problems(cx, pool.device())?;
                let each = each.map(move |problem| {
                    Ok(KernelRunner::take_over(
                        problem?,
                        cx,
                        pool,
                        (headers, self.workload.baselines()),
                        Arc::clone(&settings),
                    ))
                });
                Ok(SweptProblems { count, each: Box::new(each) })
            })?;
        outputs.results.timing =
            Some(sweep::for_this_run(cx, self.settings.clone()).timing.method(pool.device()));
        outputs.language = self.workload.language();
        if outputs.results.best.iter().any(|best| best.metrics.contains_key(bandwidth::RATE)) {
            outputs.results.bandwidth_gb_s = bandwidth::of_device(cx, pool)?;
        }
        let reports = self.workload.reports(&outputs)?;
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

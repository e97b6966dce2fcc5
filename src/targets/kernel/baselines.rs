//! Races a kernel's finalists together with its baselines, which are checked like any variant.

use anyhow::{Error, Result, anyhow};
use graphrun_kernels::Timing;
use graphrun_kernels::worker::Lease;

use super::model::{Baseline, BaselineKind, Work};
use super::nodes::python_baseline;
use super::nodes::race::race;
use super::nodes::run::{RunPurpose, Runnable};
use super::nodes::validate::validate;
use super::runner::KernelRunner;
use crate::input::Values;
use crate::sweep::{BaselineSamples, RaceResult, reference_params};

impl KernelRunner<'_> {
    pub(super) fn race_with_baselines(
        &self,
        lease: &mut Lease,
        finalists: Vec<Runnable>,
        timing: &Timing,
    ) -> Result<RaceResult> {
        let works = self.baselines.iter().map(|baseline| {
            self.work_of(baseline, finalists[0].work).map_err(|error| baseline.blame(error))
        });
        let works = works.collect::<Result<Vec<_>>>()?;
        let (kernels, functions): (Vec<_>, Vec<_>) = self
            .baselines
            .iter()
            .zip(&works)
            .partition(|(baseline, _)| !matches!(baseline.kind, BaselineKind::Python(_)));
        let (count, mut entrants) = (finalists.len(), finalists);
        for (baseline, work) in &kernels {
            entrants
                .push(self.checked(lease, baseline, work).map_err(|error| baseline.blame(error))?);
        }
        let mut race = match race(self.cx, lease, &self.label, &entrants, timing)? {
            Ok(race) => race,
            Err((position, fault)) if position < count => return Ok(Err((position, fault))),
            Err((position, fault)) => {
                return Err(kernels[position - count].0.blame(Error::msg(fault)));
            }
        };
        for ((baseline, work), samples) in kernels.iter().zip(race.samples.split_off(count)) {
            let is_checked = work.checked().next().is_some();
            race.baselines.insert(
                baseline.name.clone(),
                BaselineSamples { times_ms: samples.times_ms, is_checked },
            );
        }
        for (baseline, work) in functions {
            let BaselineKind::Python(function) = &baseline.kind else { continue };
            let name = format!("{} baseline {}", self.label, baseline.name);
            let samples = python_baseline::time(
                name.trim(),
                function,
                (&entrants[0], work),
                (&self.values, timing),
            );
            race.baselines
                .insert(baseline.name.clone(), samples.map_err(|error| baseline.blame(error))?);
        }
        race.baselines.sort_by_cached_key(|name, _| {
            self.baselines.iter().position(|baseline| baseline.name == *name)
        });
        Ok(Ok(race))
    }

    /// A baseline's launches and checks. A function has only the inputs and the checks of a finalist.
    fn work_of(&self, baseline: &Baseline, finalist: &Work) -> Result<Work> {
        let mut work = match &baseline.kind {
            BaselineKind::Python(_) => finalist.clone(),
            BaselineKind::Variant(given) => {
                self.first_that_fits(given, |params| Ok(self.variant(params)?.work))?
            }
            BaselineKind::Kernel(given) => {
                let mut work = self.first_that_fits(given, |params| {
                    self.variants.baseline(&baseline.name, &params)
                })?;
                work.add_headers(self.headers, &self.cx.files)?;
                self.references.add_checks(self.cx, &self.label, &mut work)?;
                work
            }
        };
        if let Some(tolerance) = baseline.tolerance {
            work.checks.iter_mut().for_each(|check| check.set_tolerance(tolerance));
        }
        Ok(work)
    }

    /// The parameters that are not `given` come from a variant of the target.
    fn first_that_fits(
        &self,
        given: &Values,
        work: impl Fn(Values) -> Result<Result<Work, String>>,
    ) -> Result<Work> {
        let mut misfit = String::new();
        for params in reference_params(&self.space, given) {
            match work(params)? {
                Ok(work) => return Ok(work),
                Err(reason) => misfit = reason,
            }
        }
        Err(anyhow!("it does not fit the problem: {misfit}"))
    }

    fn checked<'w>(
        &'w self,
        lease: &mut Lease,
        baseline: &Baseline,
        work: &'w Work,
    ) -> Result<Runnable<'w>> {
        let name = format!("baseline {}", baseline.name);
        let runnable =
            Runnable::prepare(self.cx, self.pool.device(), lease, &self.label, name, work)?;
        let (node, ran) = runnable.run(lease, RunPurpose::Check)?;
        validate(&runnable, lease, node, &ran?)?.verdict()?;
        Ok(runnable)
    }
}

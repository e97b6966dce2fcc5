//! Runs one problem's trials, several at once, and says what each costs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::Result;
use graphrun_kernels::{Measurements, TIME_MS};
use parking_lot::Mutex;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;

use super::fault::catch_fault;
use super::runner::{Batch, RunTrial, SweepTrial, SweptProblem};
use super::settings::{FailurePolicy, Settings};
use crate::input::Values;
use crate::recipe::Context;
use crate::results::{Energy, Goal, Trial};

/// The cost of a maximised objective whose value is 0. Every positive value costs less.
const NOT_POSITIVE: f64 = 1e100;

/// The search for one problem's winner.
pub struct Sweep<'a> {
    pub cx: &'a Context<'a>,
    /// The name of the device.
    pub device: &'a str,
    pub settings: &'a Settings,
    pub problem: &'a SweptProblem<'a>,
    /// The shortest time of any valid variant so far.
    pub fastest_ms: Mutex<Option<f64>>,
}

impl Sweep<'_> {
    pub fn is_tuned(&self) -> bool {
        !self.problem.space.params().is_empty()
    }

    /// Whether the shortest time wins.
    pub fn is_by_time(&self) -> bool {
        self.settings.objective.name == TIME_MS && self.settings.objective.goal == Goal::Min
    }

    /// The objective as a number that the search minimises.
    pub fn cost(&self, params: &Values, measurements: &Measurements) -> Result<f64> {
        let objective = &self.settings.objective;
        let value = match objective.name.as_str() {
            TIME_MS => measurements.get(TIME_MS).copied(),
            name => self.problem.variants.metrics(params, measurements)?.get(name).copied(),
        };
        // The tie margin and the search's model compare costs by their ratio. A maximised value is
        // therefore inverted, which keeps ratios, and a negative one is scaled.
        let cost = value.map(|value| match objective.goal {
            Goal::Min => value,
            Goal::Max if value > 0.0 => value.recip().min(NOT_POSITIVE / 2.0),
            Goal::Max => (NOT_POSITIVE - value * NOT_POSITIVE * 1e30).min(f64::MAX / 2.0),
        });
        Ok(cost.unwrap_or(f64::MAX))
    }

    /// A trial's cost, unless it cannot win.
    pub(super) fn observed_cost(&self, tried: &SweepTrial) -> Result<Option<f64>> {
        tried.can_win().then(|| self.cost(&tried.trial.params, &tried.measurements)).transpose()
    }

    /// Runs a trial of the variant at each point, and returns the trials in the same order. No
    /// trial is started after one that [ends the sweep](Self::ends_sweep).
    pub fn evaluate(&self, points: &[u64]) -> Result<Vec<SweepTrial>> {
        self.evaluate_until(points, None)
    }

    pub(super) fn evaluate_until(
        &self,
        points: &[u64],
        deadline: Option<Instant>,
    ) -> Result<Vec<SweepTrial>> {
        self.evaluate_variants(
            points.iter().map(|&point| (point, self.problem.params(point))).collect(),
            deadline,
        )
    }

    /// Like [`Self::evaluate`], for points that come with their values.
    pub(super) fn evaluate_variants(
        &self,
        variants: Vec<(u64, Values)>,
        deadline: Option<Instant>,
    ) -> Result<Vec<SweepTrial>> {
        let all = variants.iter().map(|(_, params)| params.clone()).collect();
        let Batch { trials, at_once } = self.problem.variants.batch(all)?;
        let has_ended = AtomicBool::new(false);
        let mut order = Vec::from_iter(0..trials.len());
        // Lists of values tend to start with the slow ones, and a trial is cut short only once a faster
        // variant is known. The first stays first, since it may be the last winner.
        if let [_, others @ ..] = &mut order[..]
            && self.settings.failure_policy != FailurePolicy::FirstFailure
        {
            others.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(0));
        }
        let tried = self.cx.scope.map(&order, at_once, |&position| {
            let ((point, params), run) = (&variants[position], &trials[position]);
            if has_ended.load(Ordering::Relaxed) {
                return Ok(None);
            }
            let evaluated = self.try_variant(*point, params, run, deadline)?;
            if evaluated.is_abandoned {
                return Ok(Some(evaluated));
            }
            self.cx.run.progress.event(
                || json!({ "event": "trial", "target": self.cx.name, "trial": evaluated.trial }),
            );
            has_ended.fetch_or(self.ends_sweep(&evaluated.trial), Ordering::Relaxed);
            Ok(Some(evaluated))
        })?;
        let by_position = BTreeMap::from_iter(order.into_iter().zip(tried));
        Ok(by_position.into_values().flatten().collect())
    }

    /// Whether a trial has failed in a target that stops at its first failure.
    pub fn ends_sweep(&self, trial: &Trial) -> bool {
        self.settings.failure_policy == FailurePolicy::FirstFailure && trial.has_failed()
    }

    fn try_variant(
        &self,
        point: u64,
        params: &Values,
        run: &RunTrial,
        deadline: Option<Instant>,
    ) -> Result<SweepTrial> {
        let SweptProblem { sweep, values, variants, .. } = self.problem;
        let trial = Trial::new(sweep.clone(), params.clone(), values.clone());
        let mut evaluated = SweepTrial { point, trial, deadline, ..SweepTrial::default() };
        let best_ms = &|| self.fastest_ms.lock().filter(|_| self.is_by_time());
        let fault = catch_fault(run(&mut evaluated, best_ms))?.err();
        let SweepTrial { trial, measurements, .. } = &mut evaluated;
        match (fault, measurements.get(TIME_MS)) {
            (Some(fault), _) => trial.fail(fault),
            (None, None) => {}
            (None, Some(&time_ms)) => {
                (trial.time_ms, trial.energy) = (Some(time_ms), Energy::among(measurements));
                trial.metrics = variants.metrics(&trial.params, measurements)?;
                trial.unmet = variants.unmet(&trial.params, measurements)?;
                if trial.unmet.is_empty() {
                    let mut fastest = self.fastest_ms.lock();
                    *fastest = Some(fastest.map_or(time_ms, |fastest| fastest.min(time_ms)));
                }
            }
        }
        Ok(evaluated)
    }
}

//! Tries chosen variants on a problem, outside a search and without a winner.

use anyhow::Result;
use graphrun_kernels::TIME_MS;

use super::audit::Audit;
use super::runner::{SweepTrial, SweptProblem};
use super::settings::Settings;
use super::trials::Sweep;
use crate::input::Values;
use crate::recipe::Context;
use crate::results::statistics::median;

/// A variant whose trial takes more than this many times the best is not timed again.
const RACED_FACTOR: f64 = 1.5;

/// A variant's trial, with its cost if it could win.
pub type CostedTrial = (SweepTrial, Option<f64>);

pub struct Retrial<'a>(Sweep<'a>);

impl<'a> Retrial<'a> {
    pub fn new(
        cx: &'a Context<'a>,
        device: &'a str,
        settings: &'a Settings,
        problem: &'a SweptProblem<'a>,
    ) -> Self {
        Self(Sweep { cx, device, settings, problem, fastest_ms: Default::default() })
    }

    /// Runs a trial of each variant, whether or not the problem's space has it. Those that come
    /// near the best are then timed in turns, as finalists are.
    pub fn compare(&self, variants: &[Values]) -> Result<Vec<CostedTrial>> {
        let Self(sweep) = self;
        let mut trials = sweep
            .evaluate_variants(variants.iter().map(|params| (0, params.clone())).collect(), None)?;
        let time = |tried: &SweepTrial| tried.trial.time_ms.filter(|_| tried.can_win());
        let best = trials.iter().filter_map(time).fold(f64::INFINITY, f64::min);
        let near = Vec::from_iter(
            (0..trials.len())
                .filter(|&at| time(&trials[at]).is_some_and(|ms| ms <= RACED_FACTOR * best)),
        );
        if near.len() > 1 && !sweep.settings.no_finals {
            let finalists = near.iter().map(|&at| variants[at].clone()).collect();
            match sweep.problem.variants.race(finalists, &sweep.settings.timing)? {
                Ok(race) => {
                    for (&at, samples) in near.iter().zip(race.samples) {
                        trials[at].trial.time_ms = median(&samples.times_ms);
                        trials[at]
                            .measurements
                            .extend(median(&samples.times_ms).map(|ms| (TIME_MS.into(), ms)));
                    }
                }
                Err((position, fault)) => trials[near[position]].trial.fail(fault),
            }
        }
        trials
            .into_iter()
            .map(|tried| sweep.observed_cost(&tried).map(|cost| (tried, cost)))
            .collect()
    }

    /// Whether the problem's first point is valid, and passes the audit. It may be limited where
    /// `is_excused` says, which gets a probe's circumstance.
    pub fn passes_audit(&self, is_excused: impl Fn(&str) -> bool) -> Result<bool> {
        let (mut trials, mut audit) = (self.0.evaluate(&[0])?, Audit::new(&self.0, 1.0));
        while trials[0].can_win() {
            if audit.examine(&mut trials, 0)?.is_some() {
                return Ok(true);
            }
            if trials[0].limit.as_ref().is_some_and(|(probe, _)| is_excused(&probe.circumstance()))
            {
                audit.waive_a_probe(&mut trials);
            }
        }
        Ok(false)
    }
}

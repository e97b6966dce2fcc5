//! What a sweep takes from the sweeps before it: the last winner, which is tried first after an
//! edit, and all earlier results, from which `--warm-start` learns.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_tune::Value;
use serde::{Deserialize, Serialize};

use super::runner::SweepTrial;
use super::trials::Sweep;
use crate::input::values::Values;
use crate::results::Best;
use crate::results::text::figure;
use crate::targets::kernel::nodes::memory::{recall, remember};

/// How many of a target's latest sweeps are kept as priors, and how many trials of each.
const MOST_PRIORS: usize = 8;
const MOST_PRIOR_TRIALS: usize = 2000;

#[derive(PartialEq, Serialize, Deserialize)]
struct LastWinner {
    /// The winner's point, and then those of its ties.
    points: Vec<Values>,
    time_ms: f64,
    /// The winner's code at that time.
    code: Vec<Digest>,
}

/// The points of one sweep, each with its cost unless it failed.
#[derive(Serialize, Deserialize)]
struct EarlierSweep {
    names: Vec<String>,
    costs: Vec<(Vec<Value>, Option<f64>)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct WarmStart {
    /// The points to try first.
    pub starts: Vec<u64>,
    /// For each earlier sweep, the costs of its points that this space has too.
    pub priors: Vec<Vec<(u64, Option<f64>)>>,
}

impl Sweep<'_> {
    /// If an edit has changed the last winner's code, times it before anything else and says how it
    /// does. Returns its point and those of its ties.
    pub(super) fn retry_last_winner(&self) -> Result<Option<Vec<u64>>> {
        let last =
            self.is_tuned().then(|| recall::<LastWinner>(self.cx, self.key_of("last winner")));
        let Some(last) = last.flatten().filter(|_| self.cx.run.winners.is_none()) else {
            return Ok(None);
        };
        let points =
            Vec::from_iter(last.points.iter().filter_map(|params| self.problem.point(params)));
        let winner = last.points.first().and_then(|params| self.problem.point(params));
        // A winner that another project left under this name is of no interest.
        if let Some(winner) =
            winner.filter(|_| self.cx.scope.has_history() && !self.cx.run.policy.dry_run)
            && self.code(winner)? != last.code
        {
            for SweepTrial { trial, .. } in self.evaluate(&[winner])? {
                let now = match trial.time_ms {
                    Some(time) => format!(
                        "{} ms, against {} ms before ({:+.1}%), {}validated",
                        figure(time),
                        figure(last.time_ms),
                        (time / last.time_ms - 1.0) * 100.0,
                        if trial.validated > 0 { "" } else { "not " }
                    ),
                    None => format!(
                        "{}: {}",
                        trial.status,
                        trial.log.lines().next().unwrap_or_default()
                    ),
                };
                let name =
                    format!("{} {}", self.problem.label, self.problem.variants.name(&trial.params));
                self.cx.run.progress.note(format!(
                    "{}: the last winner, {}: {now}",
                    self.cx.name,
                    name.trim()
                ));
            }
        }
        Ok(Some(points).filter(|points| !points.is_empty()))
    }

    fn code(&self, point: u64) -> Result<Vec<Digest>> {
        self.problem.variants.code(self.problem.params(point))
    }

    /// Keeps a sweep's outcome for the sweeps after it.
    pub fn remember_outcome(&self, trials: &[SweepTrial], best: &Best) -> Result<()> {
        if !self.is_tuned() || self.cx.run.winners.is_some() {
            return Ok(());
        }
        let point =
            |params: &Values| Some(trials.iter().find(|own| own.trial.params == *params)?.point);
        let ties = Vec::from_iter(
            [&best.winner.params]
                .into_iter()
                .chain(&best.ties)
                .filter_map(point)
                .collect::<indexmap::IndexSet<_>>(),
        );
        let (key, choices) = (self.key_of("last winner"), self.cx.run.choices);
        let mut points = Vec::from_iter(ties.iter().map(|&point| self.problem.params(point)));
        let last = recall::<LastWinner>(self.cx, key);
        let pins_parameter =
            choices.set.iter().any(|(name, _)| best.winner.params.contains_key(name));
        match &last {
            // Trying one variant must not displace the sweep's winner.
            Some(_) if pins_parameter => return Ok(()),
            // A quick run keeps the order, so that a repeat of it tries the same variants.
            Some(last) if choices.search.quick && last.points.contains(&points[0]) => {
                points.clone_from(&last.points)
            }
            _ => {}
        }
        let first = self.problem.point(&points[0]).unwrap_or(ties[0]);
        let raced = best.finalists.iter().find(|finalist| point(&finalist.params) == Some(first));
        let time_ms = raced.unwrap_or(&best.winner).time_ms;
        let now = LastWinner { points, time_ms, code: self.code(first)? };
        if last.as_ref() != Some(&now) {
            self.remember(key, &now)?;
        }
        if choices.search.quick { Ok(()) } else { self.remember_costs(trials, &now.code) }
    }

    fn remember_costs(&self, trials: &[SweepTrial], code: &[Digest]) -> Result<()> {
        let mut costs = Vec::new();
        for tried in trials.iter().step_by(trials.len().div_ceil(MOST_PRIOR_TRIALS).max(1)) {
            costs.push((self.problem.space.point(tried.point), self.observed_cost(tried)?));
        }
        let names = self.problem.space.params().iter().map(|param| param.name.clone()).collect();
        let key = Digest::of_value(&(self.key_of("costs"), code));
        self.remember(key, &EarlierSweep { names, costs })?;
        let mut all: Vec<Digest> = recall(self.cx, self.sweeps_key()).unwrap_or_default();
        all.retain(|other| *other != key);
        all.insert(0, key);
        all.truncate(MOST_PRIORS);
        self.remember(self.sweeps_key(), &all)
    }

    /// The problem's own starting points, and under `--warm-start` what is known from earlier sweeps.
    pub(super) fn warm_start(&self) -> Result<WarmStart> {
        let mut warm = WarmStart::default();
        if self.cx.run.choices.search.warm_start {
            // Each search adds to what is known. A kernel keeps the knowledge that it got first, so
            // that a rerun repeats the same search.
            let key = self.memory_key(&"priors")?;
            warm = recall(self.cx, key).unwrap_or_else(|| self.all_that_is_known());
            self.remember(key, &warm)?;
        }
        warm.starts.extend(&self.problem.starts);
        Ok(warm)
    }

    fn all_that_is_known(&self) -> WarmStart {
        let last =
            recall::<LastWinner>(self.cx, self.key_of("last winner")).map(|last| last.points);
        // Release 0.1.0 kept only the finalists.
        let winners = last.or_else(|| recall(self.cx, self.key_of("winners"))).unwrap_or_default();
        let in_this_space = |EarlierSweep { names, costs }| {
            let place = |(values, cost): (Vec<Value>, _)| {
                Some((self.problem.point(&names.iter().cloned().zip(values).collect())?, cost))
            };
            costs.into_iter().filter_map(place).collect()
        };
        let sweeps: Vec<Digest> = recall(self.cx, self.sweeps_key()).unwrap_or_default();
        WarmStart {
            starts: winners
                .iter()
                .take(4)
                .filter_map(|params| self.problem.point(params))
                .collect(),
            priors: sweeps
                .into_iter()
                .filter_map(|key| recall(self.cx, key))
                .map(in_this_space)
                .collect(),
        }
    }

    /// The key of the list of the target's latest sweeps, at any size and on any device.
    fn sweeps_key(&self) -> Digest {
        Digest::of_value(&("sweeps", self.cx.name, &self.problem.sweep, &self.settings.objective))
    }

    /// The key of something about this problem on this device, which edits do not change.
    fn key_of(&self, what: &str) -> Digest {
        let Self { cx, problem, device, .. } = self;
        Digest::of_value(&(what, cx.name, &problem.sweep, &problem.values, device))
    }

    /// The key under which the store remembers `what` about this search. A sample of the variants
    /// stands for the kernel, so an edit to its code gives a new key.
    pub(super) fn memory_key(&self, what: &impl Serialize) -> Result<Digest> {
        const SAMPLED: u64 = 64;
        let (space, mut jobs) = (&self.problem.space, Vec::new());
        for point in (0..space.len()).step_by(space.len().div_ceil(SAMPLED).max(1) as usize) {
            jobs.push(self.problem.variants.work(self.problem.params(point))?);
        }
        let params =
            Vec::from_iter(space.params().iter().map(|param| (&param.name, &param.values)));
        Ok(Digest::of_value(&(what, self.key_of("search"), params, space.len(), jobs)))
    }

    pub(super) fn remember(&self, key: Digest, value: &impl Serialize) -> Result<()> {
        if self.cx.run.policy.dry_run { Ok(()) } else { remember(self.cx, key, value) }
    }
}

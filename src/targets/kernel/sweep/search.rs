//! Spends a problem's budget on the points that a search proposes.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use graphrun_cache::{Digest, Record};
use graphrun_kernels::{Status, Timing};
use graphrun_tune::{Search, Space, Strategy};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::time_budget::{RaceLimit, TimeBudget};
use super::trials::{Sweep, SweepTrial};
use crate::input::budget::Budget;
use crate::input::values::Values;
use crate::results::provenance::WinnerProgram;
use crate::targets::kernel::model::{FailurePolicy, Problem, Settings};
use crate::targets::kernel::nodes::build;

/// Without a budget, a space of up to this many points is tried in full, and a larger one gets
/// `USUAL_BUDGET` trials.
const SMALL_SPACE: u64 = 256;
const USUAL_BUDGET: u64 = 200;
/// A variant that is skipped, or that repeats another's work, uses up no budget. The search gives
/// up after this many such variants for each trial of the budget.
const MOST_SKIPS: u64 = 100;
/// A search that does not learn from its trials is asked for this many points at once, so that
/// workers seldom wait for each other.
const PROPOSED_AHEAD: usize = 1024;

/// What ends a search, besides its number of trials.
enum SearchLimit<'a> {
    /// Nothing else does. With `ahead`, many points are proposed before any of them is tried.
    Trials { ahead: bool },
    /// A budget in seconds, which has been running since this instant.
    Time(&'a mut TimeBudget, Instant),
}

fn elapsed_ms(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// Changes the settings for `graphrun verify`, which compares no times and needs every recorded
/// winner to be valid.
pub fn configure_for_verification(settings: &mut Settings) {
    settings.timing = Timing { warmup: Some(0), repeats: Some(1), ..Timing::default() };
    settings.failure_policy = FailurePolicy::NeedsWinner;
}

/// In a verification, reduces a problem's space to its recorded winner, and returns `None` if the
/// problem had no winner. Without recorded winners, the problem is returned as it is.
pub fn only_recorded_winner<'a>(
    problem: Problem<'a>,
    winners: Option<&[WinnerProgram]>,
) -> Result<Option<Problem<'a>>> {
    let Some(winners) = winners else { return Ok(Some(problem)) };
    let Some(winner) = winners.iter().find(|winner| winner.is_for(&problem.sweep, &problem.values))
    else {
        return Ok(None);
    };
    if problem.space.params().is_empty() {
        return Ok(Some(problem));
    }
    // The winner gets a space of its own, because this device's space may not contain it.
    let (names, point): (Vec<_>, Vec<_>) =
        winner.point.as_ref().unwrap_or(&winner.params).clone().into_iter().unzip();
    let space = Arc::new(Space::from_points(&names, &[point])?);
    Ok(Some(Problem { space, starts: Vec::new(), ..problem }))
}

impl Sweep<'_> {
    /// Runs the search, and adds its trials to `trials` in the order in which they were proposed.
    /// `share` is this problem's part of a budget in seconds. Returns the race that the budget allows.
    pub fn search(&self, share: f64, trials: &mut Vec<SweepTrial>) -> Result<RaceLimit> {
        let (choices, size) = (self.cx.run.choices, self.problem.space.len());
        let seed = choices.search.seed.unwrap_or(self.settings.seed);
        let strategy = choices.search.strategy.or(self.settings.strategy).unwrap_or_default();
        let by_default = match self.problem.budget {
            _ if strategy == Strategy::Exhaustive => size,
            Some(budget) => budget,
            None if size <= SMALL_SPACE => size,
            None => USUAL_BUDGET,
        };
        let starts = self.starts()?;
        let budget = choices.search.budget.or(self.settings.budget);
        match budget.unwrap_or(Budget::Evaluations(by_default)) {
            Budget::Evaluations(count) => {
                let strategy = if count >= size { Strategy::Exhaustive } else { strategy };
                let mut search = Search::new(&self.problem.space, strategy, seed, &starts);
                let limit = SearchLimit::Trials { ahead: strategy != Strategy::Guided };
                self.spend(&mut search, count.min(size), limit, trials)?;
                Ok(RaceLimit::UNLIMITED)
            }
            // The store remembers what fitted in the time. Otherwise each rerun would get through
            // the cached trials at once and go further.
            Budget::Seconds(seconds) => {
                let mut search = Search::new(&self.problem.space, strategy, seed, &starts);
                let count_key =
                    self.memory_key(&("evaluations", seconds, strategy, seed, &starts))?;
                let race_key = Digest::of_value(&("race", count_key));
                if let Some(count) = self.recall(count_key) {
                    self.spend(&mut search, count, SearchLimit::Trials { ahead: false }, trials)?;
                    return Ok(self.recall(race_key).unwrap_or(RaceLimit::UNLIMITED));
                }
                let (mut time, start) = (TimeBudget::new(seconds * share), Instant::now());
                let count =
                    self.spend(&mut search, size, SearchLimit::Time(&mut time, start), trials)?;
                let race = time.race_that_fits(elapsed_ms(start), self.settings.timing.repeats);
                if !trials.iter().any(|evaluated| self.ends_sweep(&evaluated.trial)) {
                    self.remember(race_key, &race)?;
                    self.remember(count_key, &count)?;
                }
                Ok(race)
            }
        }
    }

    /// Runs trials until `budget` of them have counted, or the time is up. Returns how many counted.
    fn spend(
        &self,
        search: &mut Search,
        budget: u64,
        mut limit: SearchLimit,
        trials: &mut Vec<SweepTrial>,
    ) -> Result<u64> {
        let (mut proposed, mut runs) = (VecDeque::new(), HashSet::new());
        let (mut spent, mut tried, mut has_ended) = (0, 0, false);
        let proposes_ahead = matches!(limit, SearchLimit::Trials { ahead: true });
        let covers_all =
            budget >= self.problem.space.len() && matches!(limit, SearchLimit::Trials { .. });
        while spent < budget && tried < budget.saturating_mul(MOST_SKIPS) && !has_ended {
            while proposed.is_empty() || (proposes_ahead && proposed.len() < PROPOSED_AHEAD) {
                let batch = search.propose();
                if batch.is_empty() {
                    break;
                }
                proposed.extend(batch);
            }
            let most = match &limit {
                SearchLimit::Trials { .. } => usize::MAX,
                SearchLimit::Time(time, start) => {
                    time.trials_that_fit(elapsed_ms(*start)).min(self.cx.run.jobs)
                }
            };
            let points: Vec<_> =
                proposed.drain(..proposed.len().min(most).min((budget - spent) as usize)).collect();
            if points.is_empty() {
                break;
            }
            for evaluated in self.evaluate(&points)? {
                let trial = &evaluated.trial;
                let cost = trial
                    .time_ms
                    .filter(|_| trial.unmet.is_empty())
                    .map(|_| self.cost(&trial.params, &evaluated.measurements));
                search.observe(evaluated.point, cost.transpose()?);
                tried += 1;
                has_ended |= self.ends_sweep(trial);
                if evaluated.run.is_some_and(|run| !runs.insert(run)) && !covers_all {
                    continue;
                }
                if trial.status != Status::Skipped || !trial.unmet.is_empty() {
                    spent += 1;
                    if let SearchLimit::Time(time, _) = &mut limit {
                        time.observe(trial);
                    }
                }
                trials.push(evaluated);
            }
        }
        Ok(spent)
    }

    /// The points to try first: earlier winners under `--warm-start`, then the problem's own.
    fn starts(&self) -> Result<Vec<u64>> {
        let mut starts = Vec::new();
        if self.cx.run.choices.search.warm_start {
            // Each search changes the winners. A kernel keeps the starting points that it got
            // first, so that a rerun repeats the same search.
            let key = self.memory_key(&"warm start")?;
            let winners: Vec<Values> =
                self.recall(key).or_else(|| self.recall(self.winners_key())).unwrap_or_default();
            self.remember(key, &winners)?;
            starts.extend(winners.iter().filter_map(|params| self.problem.point(params)));
        }
        starts.extend(&self.problem.starts);
        Ok(starts)
    }

    /// Keeps these points for a later `--warm-start`.
    pub fn remember_winners(&self, points: &[u64]) -> Result<()> {
        let winners: Vec<_> = points.iter().map(|&point| self.problem.params(point)).collect();
        match self.recall::<Vec<Values>>(self.winners_key()) {
            Some(earlier) if earlier == winners => Ok(()),
            _ => self.remember(self.winners_key(), &winners),
        }
    }

    fn winners_key(&self) -> Digest {
        Digest::of_value(&(
            "winners",
            self.cx.name,
            &self.problem.sweep,
            &self.problem.values,
            &self.pool.device().name,
        ))
    }

    /// The key under which the store remembers `what` about this search. A sample of the variants
    /// stands for the kernel, so an edit to the kernel gives a new key.
    fn memory_key(&self, what: &impl Serialize) -> Result<Digest> {
        const SAMPLED: u64 = 64;
        let space = &self.problem.space;
        let mut jobs = Vec::new();
        for point in (0..space.len()).step_by(space.len().div_ceil(SAMPLED).max(1) as usize) {
            jobs.extend(
                self.variant(point)?
                    .work
                    .map(|work| work.job(build::keys(&work.programs, self.pool.device()))),
            );
        }
        let params: Vec<_> =
            space.params().iter().map(|param| (&param.name, &param.values)).collect();
        Ok(Digest::of_value(&(what, self.winners_key(), params, space.len(), jobs)))
    }

    fn recall<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        serde_json::from_slice(&self.cx.store().record(key)?.payload).ok()
    }

    fn remember(&self, key: Digest, value: &impl Serialize) -> Result<()> {
        if self.cx.run.policy.dry_run {
            return Ok(());
        }
        self.cx.store().put_record(
            key,
            &Record {
                kind: "search".into(),
                payload: serde_json::to_vec(value)?,
                blobs: Vec::new(),
            },
        )
    }
}

//! Spends a problem's budget on the points that a search proposes.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::Status;
use graphrun_tune::{Search, Strategy};
use serde_json::json;

use super::earlier::WarmStart;
use super::runner::SweepTrial;
use super::time_budget::{RaceLimit, Shares, TimeBudget};
use super::trials::Sweep;
use crate::input::{Budget, Values};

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
    /// The search repeats one under a budget in seconds, which has given these points up.
    AsBefore(&'a [u64]),
    /// A budget in seconds, which has been running since this instant. It comes with the points that
    /// it has given up, and with the variants that were too slow for earlier problems.
    Time(&'a mut TimeBudget, Instant, &'a mut Vec<u64>, &'a [Values]),
}

fn elapsed_ms(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

impl Sweep<'_> {
    /// Runs the search, and adds its trials to `trials` in the order in which they were proposed.
    /// It takes its part of a budget in seconds from `shares`. Returns the race that the budget allows.
    pub fn search(&self, shares: &mut Shares, trials: &mut Vec<SweepTrial>) -> Result<RaceLimit> {
        let (choices, size) = (self.cx.run.choices, self.problem.space.len());
        let seed = choices.search.seed.unwrap_or(self.settings.seed);
        let strategy = choices.search.strategy.or(self.settings.strategy).unwrap_or_default();
        let by_default = match self.problem.budget {
            _ if strategy == Strategy::Exhaustive => size,
            Some(budget) => budget,
            None if size <= SMALL_SPACE => size,
            None => USUAL_BUDGET,
        };
        let mut budget = choices.search.budget.or(self.settings.budget);
        match self.retry_last_winner()? {
            Some(points) if choices.search.quick => {
                trials.extend(self.evaluate(&points)?);
                return Ok(RaceLimit::UNLIMITED);
            }
            None if choices.search.quick && size > 1 => {
                self.cx.warn("there is no earlier winner, so --quick tries just one variant");
                budget = Some(Budget::Evaluations(1));
            }
            _ => {}
        }
        let WarmStart { starts, priors } = self.warm_start()?;
        let new_search = |strategy| {
            Search::new(&self.problem.space, strategy, seed, &starts).with_priors(&priors)
        };
        let budget = budget.unwrap_or(Budget::Evaluations(by_default));
        self.cx.run.progress.event(|| {
            let trials = if let Budget::Evaluations(count) = budget { Some(count.min(size)) } else { None };
            json!({ "event": "sweep", "target": self.cx.name, "problem": self.problem.values, "variants": size, "budget": trials })
        });
        match budget {
            Budget::Evaluations(count) => {
                let strategy = if count >= size { Strategy::Exhaustive } else { strategy };
                let mut search = new_search(strategy);
                let limit = SearchLimit::Trials { ahead: strategy != Strategy::Guided };
                self.spend(&mut search, count.min(size), limit, trials)?;
                Ok(RaceLimit::UNLIMITED)
            }
            // The store remembers what fitted in the time. Otherwise each rerun would get through
            // the cached trials at once and go further.
            Budget::Seconds(seconds) => {
                let (mut search, mut time) = (new_search(strategy), shares.next(seconds));
                let most = self.settings.most_trials.unwrap_or(size);
                let order = Digest::of_value(&(most, strategy, seed, &starts));
                let key = self.search_key("what fitted in the time 3")?;
                let key = key.text("seconds", seconds).content("the search", order);
                let fitted = self.record("trials that fit the time", key);
                if let Some((count, race, abandoned)) = fitted.consult(self.cx) {
                    let abandoned: Vec<u64> = abandoned;
                    self.spend(&mut search, count, SearchLimit::AsBefore(&abandoned), trials)?;
                    return Ok(race);
                }
                let (start, mut abandoned) = (Instant::now(), Vec::new());
                let count = self.spend(
                    &mut search,
                    most,
                    SearchLimit::Time(&mut time, start, &mut abandoned, &shares.too_slow),
                    trials,
                )?;
                shares.charge(&time, elapsed_ms(start), seconds);
                shares.too_slow.extend(abandoned.iter().map(|&point| self.problem.params(point)));
                let race = time.race_that_fits(elapsed_ms(start), self.settings.timing.repeats);
                if !trials.iter().any(|evaluated| self.ends_sweep(&evaluated.trial)) {
                    self.remember(&fitted, &(count, race, abandoned))?;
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
        let (mut proposed, mut runs) = (VecDeque::new(), HashMap::new());
        let (mut spent, mut tried, mut has_ended) = (0, 0, false);
        let proposes_ahead = matches!(limit, SearchLimit::Trials { ahead: true });
        let covers_all =
            budget >= self.problem.space.len() && !matches!(limit, SearchLimit::Time(..));
        while spent < budget && tried < budget.saturating_mul(MOST_SKIPS) && !has_ended {
            let start = Instant::now();
            while proposed.is_empty() || (proposes_ahead && proposed.len() < PROPOSED_AHEAD) {
                let batch = search.propose();
                if batch.is_empty() {
                    break;
                }
                let is_given_up = |point: &u64| matches!(limit, SearchLimit::AsBefore(points) if points.contains(point));
                proposed.extend(batch.into_iter().filter(|point| !is_given_up(point)));
            }
            let event = || json!({ "event": "proposed", "search_ms": elapsed_ms(start) });
            self.cx.run.progress.event(event);
            let (most, deadline) = match &limit {
                SearchLimit::Time(time, start, ..) => (
                    time.trials_that_fit(elapsed_ms(*start)).min(self.cx.run.jobs),
                    time.deadline(*start),
                ),
                _ => (usize::MAX, None),
            };
            let mut points: Vec<_> =
                proposed.drain(..proposed.len().min(most).min((budget - spent) as usize)).collect();
            if points.is_empty() {
                break;
            }
            if let (SearchLimit::Time(.., abandoned, too_slow), Some(_)) = (&mut limit, deadline) {
                let is_too_slow = |point: &mut u64| too_slow.contains(&self.problem.params(*point));
                abandoned.extend(points.extract_if(.., is_too_slow));
                if points.is_empty() {
                    continue;
                }
            }
            for mut evaluated in self.evaluate_until(&points, deadline)? {
                if evaluated.is_abandoned
                    && let SearchLimit::Time(_, _, abandoned, _) = &mut limit
                {
                    let name = self
                        .problem
                        .full_name(&self.problem.variants.name(&evaluated.trial.params));
                    self.cx
                        .run
                        .progress
                        .note(format!("{}: the time is up, so {name} is given up", self.cx.name));
                    abandoned.push(evaluated.point);
                    has_ended = true;
                    continue;
                }
                let trial = &evaluated.trial;
                search.observe(evaluated.point, self.observed_cost(&evaluated)?);
                tried += 1;
                has_ended |= self.ends_sweep(trial);
                let first = evaluated.run.map(|run| *runs.entry(run).or_insert(trials.len()));
                if let Some(SweepTrial { trial: first, .. }) = first.and_then(|at| trials.get(at)) {
                    // A front end may turn several points into the same parameters.
                    if first.params != trial.params {
                        evaluated.trial.same_as = Some(first.params.clone());
                    }
                    trials.extend(
                        (covers_all || evaluated.trial.same_as.is_some()).then_some(evaluated),
                    );
                    spent += u64::from(covers_all);
                    continue;
                }
                if trial.status != Status::Skipped || !trial.unmet.is_empty() {
                    spent += 1;
                    if let SearchLimit::Time(time, ..) = &mut limit {
                        time.observe(trial);
                    }
                }
                trials.push(evaluated);
            }
        }
        Ok(spent)
    }
}

//! Chooses a problem's winner. The best trials are timed again in turns, the outputs that the
//! winner will publish are validated too, and the winner is audited.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use graphrun_kernels::{Fault, Measurements, TIME_MS, WARM_TIME_MS};

use super::audit::Audit;
use super::fault::catch_fault;
use super::runner::{BaselineSamples, Delivery, KernelCode, OutputFile, Race, SweepTrial};
use super::time_budget::{LEAST_ROUNDS, MOST_FINALISTS, RaceLimit};
use super::trials::Sweep;
use super::unwritten::fail_incomplete;
use crate::results::{AuditReport, BaselineTime, Best, Energy, VariantTiming, statistics};

/// Each rule admits up to a number of finalists, whose best sample must be within a share of the
/// best trial's. The second, wider rule admits a good variant whose whole trial fell into a burst
/// of noise.
const FINALIST_RULES: [(usize, f64); 2] = [(MOST_FINALISTS, 0.3), (8, 1.0)];
/// Costs that differ by less than this share are tied, however steady their samples are. Such a
/// small difference does not survive a restart of the process.
const TIE_MARGIN: f64 = 0.03;

pub struct Winner {
    pub best: Best,
    pub kernel: Option<KernelCode>,
    pub files: Vec<OutputFile>,
    /// The winner's position among the problem's trials.
    pub trial: usize,
}

/// A valid trial with its cost.
struct RankedTrial {
    /// The trial's position among the problem's trials.
    trial: usize,
    measured: VariantTiming,
    /// The cost at the median time.
    cost: f64,
    /// The lower and the higher cost at the ends of the time's interval.
    costs: [f64; 2],
}

impl RankedTrial {
    fn ties(&self, winner: &Self) -> bool {
        within(self.costs[0], winner.costs[1], TIE_MARGIN)
    }
}

fn within(cost: f64, best: f64, share: f64) -> bool {
    cost <= best + share * best.abs()
}

impl Sweep<'_> {
    /// Returns the winner, or `None` if no trial is valid. If a finalist fails on the way, its
    /// trial is marked as failed and the choice starts again. `share` is the problem's part of the
    /// audit's seconds.
    pub fn choose(
        &self,
        trials: &mut [SweepTrial],
        limit: RaceLimit,
        share: f64,
    ) -> Result<Option<Winner>> {
        fail_incomplete(trials);
        let limit = if self.settings.no_finals { RaceLimit::NONE } else { limit };
        let mut audit = Audit::new(self, share);
        self.announce_only_variant(trials);
        audit.examine_if_few(trials)?;
        let winner = loop {
            let (finalists, rest) = self.shortlist(trials, limit)?;
            if finalists.is_empty() && !audit.waive_a_probe(trials) {
                return Ok(None);
            }
            let positions = Vec::from_iter(finalists.iter().map(|ranked| ranked.trial));
            if finalists.is_empty() || !audit.screen(trials, &positions)? {
                continue;
            }
            match self.decide(trials, &finalists, &rest, limit)? {
                Ok(winner) => {
                    if let Some(audit) = audit.examine(trials, winner.trial)? {
                        let checked = winner.best.checked && audit.weaknesses.is_empty();
                        break Winner { best: Best { checked, audit, ..winner.best }, ..winner };
                    }
                }
                Err((trial, fault)) => trials[trial].trial.fail(fault),
            }
        };
        audit.close(trials);
        self.remember_outcome(trials, &winner.best).map(|()| Some(winner))
    }

    /// Computes a trial's cost from these samples. Returns `None` if there are no samples.
    fn rank(
        &self,
        position: usize,
        tried: &SweepTrial,
        samples_ms: &[f64],
    ) -> Result<Option<RankedTrial>> {
        let params = &tried.trial.params;
        let cost = |time_ms| self.cost(params, &with_time(&tried.measurements, time_ms));
        let Some((time_ms, interval_ms)) =
            statistics::median(samples_ms).zip(statistics::interval(samples_ms))
        else {
            return Ok(None);
        };
        let ends = [cost(interval_ms[0])?, cost(interval_ms[1])?];
        let measured = VariantTiming {
            params: params.clone(),
            time_ms,
            interval_ms,
            samples_ms: samples_ms.to_vec(),
            warm_time_ms: tried.measurements.get(WARM_TIME_MS).copied(),
            energy: tried.trial.energy,
        };
        Ok(Some(RankedTrial {
            trial: position,
            measured,
            cost: cost(time_ms)?,
            costs: [ends[0].min(ends[1]), ends[0].max(ends[1])],
        }))
    }

    /// Splits the valid trials into the finalists and the rest.
    fn shortlist(
        &self,
        trials: &[SweepTrial],
        limit: RaceLimit,
    ) -> Result<(Vec<RankedTrial>, Vec<RankedTrial>)> {
        let mut valid = Vec::new();
        for (position, tried) in trials.iter().enumerate().filter(|(_, tried)| tried.can_win()) {
            valid.extend(self.rank(position, tried, &tried.trial.samples_ms)?);
        }
        if limit.finalists == 0 {
            valid.sort_by(|a, b| {
                a.cost.total_cmp(&b.cost).then(trials[a.trial].point.cmp(&trials[b.trial].point))
            });
            let rest = valid.split_off(valid.len().min(1));
            return Ok((valid, rest));
        }
        valid.sort_by(|a, b| a.costs[0].total_cmp(&b.costs[0]));
        // Variants with equal work and an equal cost take one place in the race.
        let mut seen = HashSet::new();
        let is_first =
            |ranked: &RankedTrial| seen.insert((trials[ranked.trial].run, ranked.cost.to_bits()));
        let (mut valid, equals): (Vec<_>, Vec<_>) = valid.into_iter().partition(is_first);
        let admitted = |(most, share)| {
            let best = valid.iter().take(limit.finalists.min(most));
            best.take_while(|ranked| within(ranked.costs[0], valid[0].costs[0], share)).count()
        };
        let mut rest = valid.split_off(FINALIST_RULES.map(admitted).into_iter().max().unwrap_or(0));
        rest.extend(equals);
        Ok((valid, rest))
    }

    /// Races the finalists. The inner error is the position and the fault of a finalist that failed.
    fn decide(
        &self,
        trials: &mut [SweepTrial],
        finalists: &[RankedTrial],
        rest: &[RankedTrial],
        limit: RaceLimit,
    ) -> Result<Result<Winner, (usize, Fault)>> {
        // A single finalist needs no race if its trial was timed in full. That is so for a kernel
        // without parameters, and when the user has fixed the number of samples.
        let settled = finalists.len() == 1
            && !trials[finalists[0].trial].trial.cut_short
            && (!self.is_tuned() || self.settings.timing.repeats.is_some());
        // If the device's timer failed for any finalist, the host's clock times them all.
        let timer_failed = finalists.iter().any(|ranked| trials[ranked.trial].trial.host_clock);
        let mut timing = self.settings.timing.clone();
        timing.repeats = timing.repeats.filter(|repeats| *repeats >= LEAST_ROUNDS).or(limit.rounds);
        timing.host_clock |= timer_failed;
        let (runner, params) =
            (&self.problem.variants, |tried: &SweepTrial| self.problem.params(tried.point));
        // A baseline needs every round, for its speedup.
        timing.drops_beaten = self.is_by_time() && !runner.has_baselines();
        let mut race = Race::default();
        if (!settled && limit.finalists > 0) || runner.has_baselines() {
            let entrants = finalists.iter().map(|ranked| params(&trials[ranked.trial]));
            race = match runner.race(entrants.collect(), &timing)? {
                Ok(race) => race,
                Err((position, fault)) => return Ok(Err((finalists[position].trial, fault))),
            };
        }
        let host_clock = timer_failed || race.timer_is_faulty;
        if host_clock {
            self.cx.warn("the device's timer gives impossible times, so the host's clock is used; these times include the cost of a launch");
        }
        let mut order = Vec::new();
        for (position, ranked) in finalists.iter().enumerate() {
            let further = match catch_fault(runner.measure_finalist(params(&trials[ranked.trial])))?
            {
                Ok(further) => further,
                Err(fault) => return Ok(Err((ranked.trial, fault))),
            };
            if !further.is_empty() {
                let SweepTrial { trial, measurements, .. } = &mut trials[ranked.trial];
                measurements.extend(further);
                trial.energy = Energy::among(measurements);
                trial.metrics = runner.metrics(&trial.params, measurements)?;
            }
            let warm = race.warm_ms.get(position).copied().flatten();
            trials[ranked.trial]
                .measurements
                .extend(warm.map(|time_ms| (WARM_TIME_MS.into(), time_ms)));
            let samples = race.samples.get(position);
            let times = samples.map_or(&ranked.measured.samples_ms, |samples| &samples.times_ms);
            let again = self.rank(ranked.trial, &trials[ranked.trial], times)?;
            order.extend(again.map(|again| (again, ranked, samples)));
        }
        order.sort_by(|(a, ..), (b, ..)| a.cost.total_cmp(&b.cost));
        // One that has dropped out lost the rounds that it shared, whatever the machine did afterwards.
        order.sort_by_key(|(.., samples)| samples.is_some_and(|samples| samples.cut_short));
        let (winner, as_tried, samples) =
            order.first().ok_or_else(|| anyhow!("the finalists gave no samples"))?;
        let Delivery { files, is_checked, unchecked, kernel, work } =
            match catch_fault(runner.deliver(params(&trials[winner.trial])))? {
                Ok(delivery) => delivery,
                Err(fault) => return Ok(Err((winner.trial, fault))),
            };
        let files = files.unwrap_or_else(|| trials[winner.trial].files.clone());
        let raced = order.iter().map(|(again, ..)| again).filter(|again| again.ties(winner));
        let ties: Vec<_> =
            raced.chain(rest.iter().filter(|ranked| ranked.ties(as_tried))).collect();
        let processor = match samples {
            Some(samples) => samples.processor.clone(),
            None => trials[winner.trial].processor.clone(),
        };
        let measurements = with_time(&trials[winner.trial].measurements, winner.measured.time_ms);
        let baseline = |(name, BaselineSamples { times_ms, is_checked }): (&String, &_)| {
            let (time_ms, interval_ms) =
                statistics::median(times_ms).zip(statistics::interval(times_ms))?;
            let speedup = time_ms / winner.measured.time_ms;
            Some((
                name.clone(),
                BaselineTime { time_ms, interval_ms, speedup, checked: *is_checked },
            ))
        };
        let best = Best {
            baselines: race.baselines.iter().filter_map(baseline).collect(),
            work,
            sweep: self.problem.sweep.clone(),
            problem: self.problem.values.clone(),
            metrics: self.problem.variants.metrics(&winner.measured.params, &measurements)?,
            winner: winner.measured.clone(),
            checked: is_checked,
            unchecked,
            audit: AuditReport::default(),
            host_clock,
            folder: None,
            processor,
            ties: ties.iter().map(|ranked| ranked.measured.params.clone()).collect(),
            finalists: order.iter().map(|(again, ..)| again.measured.clone()).collect(),
        };
        Ok(Ok(Winner { best, kernel, files, trial: winner.trial }))
    }
}

/// A trial's measurements with another time in place of the trial's own.
fn with_time(measurements: &Measurements, time_ms: f64) -> Measurements {
    measurements.clone().into_iter().chain([(TIME_MS.into(), time_ms)]).collect()
}

//! What a sweep takes from the sweeps before it: the last winner, which is tried first after an
//! edit, and all earlier results, from which `--warm-start` learns.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind};
use graphrun_tune::Value;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::runner::{SweepTrial, SweptProblem};
use super::settings::AuditLimit;
use super::trials::Sweep;
use crate::input::Values;
use crate::recipe::{Recordable, SideRecord};
use crate::results::{Best, Duel, DuelRules, figure};

/// How many of a target's latest sweeps are kept as priors, and how many trials of each.
const MOST_PRIORS: usize = 8;
const MOST_PRIOR_TRIALS: usize = 2000;
/// The user is waiting for the first time after an edit, so it is paired only briefly.
const AFTER_AN_EDIT: DuelRules = DuelRules { threshold: 2.0, seconds: 0.25, duels: 1 };

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct LastWinner {
    /// The winner's point, and then those of its ties.
    points: Vec<Values>,
    time_ms: f64,
    /// The winner's code at that time.
    code: Vec<Digest>,
    /// The name under which the store keeps that winner.
    #[serde(default)]
    work: Option<Digest>,
}

/// The points of one sweep, each with its cost unless it failed.
#[derive(Clone, Serialize, Deserialize)]
struct EarlierSweep {
    names: Vec<String>,
    costs: Vec<(Vec<Value>, Option<f64>)>,
}

fn costs_of(sweep: Digest) -> SideRecord<EarlierSweep> {
    SideRecord::new("costs 1", sweep)
}

#[derive(Clone, Default, Serialize, Deserialize)]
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
        if !self.is_tuned() || self.cx.run.winners.is_some() {
            return Ok(None);
        }
        // The last winner decides what is tried only under `--quick`.
        let read =
            if self.cx.run.choices.search.quick { SideRecord::consult } else { SideRecord::get };
        let Some(last) = read(&self.last_winner(), self.cx) else { return Ok(None) };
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
                        "{}, {}validated",
                        self.against(&last, winner, time),
                        if trial.validated > 0 { "" } else { "not " }
                    ),
                    None => format!(
                        "{}: {}",
                        trial.status,
                        trial.log.lines().next().unwrap_or_default()
                    ),
                };
                let name = self.problem.full_name(&self.problem.variants.name(&trial.params));
                let note = format!("{}: the last winner, {name}: {now}", self.cx.name);
                self.cx.run.progress.note(note);
            }
        }
        Ok(Some(points).filter(|points| !points.is_empty()))
    }

    /// Says how the last winner's time has changed, now that its trial has taken `time_ms`.
    fn against(&self, last: &LastWinner, point: u64, time_ms: f64) -> String {
        let (stored, params) = ([last.time_ms, time_ms], self.problem.params(point));
        // A user who has fixed the number of runs gets no further ones.
        let old = last.work.filter(|_| self.settings.timing.repeats.is_none());
        let hold = |old| {
            Duel::hold(AFTER_AN_EDIT, stored, |referee| {
                self.problem.variants.duel(old, params, referee)
            })
        };
        let ([before, now], percent, method) = match old.map(hold) {
            Some(Duel::Timed(paired)) => (paired.times_ms, paired.change.percent, ""),
            _ => (stored, (time_ms / last.time_ms - 1.0) * 100.0, ", by stored times"),
        };
        format!("{} ms, against {} ms before ({percent:+.1}%{method})", figure(now), figure(before))
    }

    /// After an edit to a kernel without parameters, tells its new time before the audit starts.
    pub(super) fn announce_only_variant(&self, trials: &[SweepTrial]) {
        let is_awaited = !self.is_tuned() && self.cx.scope.has_history();
        if let [SweepTrial { trial, run: Some(run), .. }] = trials
            && let Some(time) = trial.time_ms.filter(|_| is_awaited && trial.validated > 0)
            && self.cx.scope.has_executed(*run)
            && self.settings.audit != AuditLimit::Off
        {
            let time = self.problem.full_name(&format!("{} ms", figure(time)));
            self.cx
                .run
                .progress
                .note(format!("{}: {time}, validated on 1 input so far", self.cx.name));
        }
    }

    fn code(&self, point: u64) -> Result<Vec<Digest>> {
        self.problem.variants.code(self.problem.params(point))
    }

    /// Keeps a sweep's outcome for the sweeps after it.
    pub fn remember_outcome(&self, trials: &[SweepTrial], best: &Best) -> Result<()> {
        if !self.is_tuned() || self.cx.run.winners.is_some() {
            return Ok(());
        }
        let point = |params: &Values| {
            Some(trials.iter().find(|tried| tried.trial.params == *params)?.point)
        };
        let ties: IndexSet<_> =
            [&best.winner.params].into_iter().chain(&best.ties).filter_map(point).collect();
        let (record, choices) = (self.last_winner(), self.cx.run.choices);
        let mut points = Vec::from_iter(ties.iter().map(|&point| self.problem.params(point)));
        let last = record.get(self.cx);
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
        let now = LastWinner {
            points,
            time_ms,
            code: self.code(first)?,
            work: best.work.filter(|_| first == ties[0]),
        };
        if last.as_ref() != Some(&now) {
            self.remember(&record, &now)?;
        }
        if choices.search.quick { Ok(()) } else { self.remember_costs(trials, &now.code) }
    }

    fn remember_costs(&self, trials: &[SweepTrial], code: &[Digest]) -> Result<()> {
        let mut costs = Vec::new();
        for tried in trials.iter().step_by(trials.len().div_ceil(MOST_PRIOR_TRIALS).max(1)) {
            costs.push((self.problem.space.point(tried.point), self.observed_cost(tried)?));
        }
        let names = self.problem.space.params().iter().map(|param| param.name.clone()).collect();
        let sweep =
            self.problem_key("sweep 1").content("the code", Digest::of_value(&code)).digest();
        self.remember(&costs_of(sweep), &EarlierSweep { names, costs })?;
        let mut all = self.latest_sweeps().get(self.cx).unwrap_or_default();
        all.retain(|other| *other != sweep);
        all.insert(0, sweep);
        all.truncate(MOST_PRIORS);
        self.remember(&self.latest_sweeps(), &all)
    }

    /// The problem's own starting points, and under `--warm-start` what is known from earlier sweeps.
    pub(super) fn warm_start(&self) -> Result<WarmStart> {
        let mut warm = WarmStart::default();
        if self.cx.run.choices.search.warm_start {
            // Each search adds to what is known. A kernel keeps the knowledge that it got first, so
            // that a rerun repeats the same search.
            let record = self.record("warm start", self.search_key("priors 1")?);
            warm = record.consult(self.cx).unwrap_or_else(|| self.all_that_is_known());
            self.remember(&record, &warm)?;
        }
        warm.starts.extend(&self.problem.starts);
        Ok(warm)
    }

    fn all_that_is_known(&self) -> WarmStart {
        let winners = self.last_winner().get(self.cx).map(|last| last.points).unwrap_or_default();
        let in_this_space = |EarlierSweep { names, costs }| {
            let place = |(values, cost): (Vec<Value>, _)| {
                Some((self.problem.point(&names.iter().cloned().zip(values).collect())?, cost))
            };
            costs.into_iter().filter_map(place).collect()
        };
        let sweeps = self.latest_sweeps().get(self.cx).unwrap_or_default();
        WarmStart {
            starts: winners
                .iter()
                .take(4)
                .filter_map(|params| self.problem.point(params))
                .collect(),
            priors: sweeps
                .into_iter()
                .filter_map(|sweep| costs_of(sweep).get(self.cx))
                .map(in_this_space)
                .collect(),
        }
    }

    /// The list of the target's latest sweeps, at any size and on any device.
    fn latest_sweeps(&self) -> SideRecord<Vec<Digest>> {
        let target = (self.cx.name, &self.problem.sweep, &self.settings.objective);
        SideRecord::new("sweeps 1", Digest::of_value(&target))
    }

    fn last_winner(&self) -> SideRecord<LastWinner> {
        self.record("last winner", self.problem_key("last winner 1"))
    }

    /// The key of a record about this problem on this device. Edits do not change it.
    fn problem_key(&self, what: &str) -> Key {
        let SweptProblem { sweep, values, .. } = self.problem;
        Key::new(Kind::Memory, what)
            .text("target", self.cx.name)
            .content("the problem", Digest::of_value(&(sweep, values)))
            .text("device", self.device)
    }

    /// The key of a record about this search. It covers a sample of the variants, so an edit to
    /// their code changes it.
    pub(super) fn search_key(&self, what: &str) -> Result<Key> {
        const SAMPLED: u64 = 64;
        let (space, mut jobs) = (&self.problem.space, Vec::new());
        for point in (0..space.len()).step_by(space.len().div_ceil(SAMPLED).max(1) as usize) {
            jobs.push(self.problem.variants.work(self.problem.params(point))?);
        }
        let params =
            Vec::from_iter(space.params().iter().map(|param| (&param.name, &param.values)));
        let key =
            self.problem_key(what).content("the space", Digest::of_value(&(params, space.len())));
        Ok(key.content("the code or its data", Digest::of_value(&jobs)))
    }

    pub(super) fn record<T: Recordable>(&self, name: &str, key: Key) -> SideRecord<T> {
        SideRecord::named(&self.problem.full_name(name), key)
    }

    pub(super) fn remember<T: Recordable>(&self, record: &SideRecord<T>, value: &T) -> Result<()> {
        if self.cx.run.policy.dry_run { Ok(()) } else { record.set(self.cx, value) }
    }
}

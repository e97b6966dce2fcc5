//! Two sets of results side by side: what got slower, and what is no longer validated.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use graphrun_kernels::Status;
use indexmap::IndexMap;
use serde::Serialize;

use crate::input::Values;
use crate::recipe::Rivals;
use crate::results::{
    Best, DeviceInfo, Duel, Pace, PairedTimes, Results, TimeChange, Trial, counted, identity,
};

#[derive(Clone, Copy)]
pub struct CompareRules {
    /// The smallest slowdown that counts as a regression, in percent.
    pub threshold: f64,
    /// The most time that one target's winners may be timed for.
    pub seconds: f64,
    pub allow_different_devices: bool,
    pub allow_missing: bool,
}

#[derive(Serialize)]
pub struct ResultsComparison {
    pub ok: bool,
    pub threshold_percent: f64,
    pub problems: Vec<ComparedProblem>,
    pub notes: Vec<TargetNote>,
}

#[derive(Serialize)]
pub struct ComparedProblem {
    pub target: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sweep: Option<String>,
    pub problem: Values,
    pub verdict: ProblemChange,
    pub old: Option<ComparedWinner>,
    pub new: Option<ComparedWinner>,
    pub change: Option<TimeChange>,
    /// How the times were compared, if both sides have a winner.
    pub method: Option<Method>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// The two winners were timed in turns.
    Paired,
    EqualCode,
    /// The times are those of the two runs.
    Stored,
}

#[derive(Serialize)]
pub struct ComparedWinner {
    pub params: Values,
    pub time_ms: f64,
    pub checked: bool,
}

/// How a problem's winner has changed. The worst change sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemChange {
    LostValidation,
    Slower,
    Unsure,
    Faster,
    Added,
    Removed,
    Unchanged,
}

impl ProblemChange {
    pub fn is_regression(self) -> bool {
        matches!(self, Self::LostValidation | Self::Slower)
    }
}

#[derive(Serialize)]
pub struct TargetNote {
    pub target: String,
    pub text: String,
}

impl ResultsComparison {
    /// Marks a target as one that has failed, and was not removed.
    pub fn note_failure(&mut self, note: TargetNote) {
        for row in self.problems.iter_mut().filter(|row| row.target == note.target) {
            row.verdict = ProblemChange::LostValidation;
        }
        self.ok = false;
        self.notes.push(note);
    }
}

/// Compares two sets of results, by the duels that `rivals` has seen, or else by their stored times.
pub fn compare(
    olds: &[Results],
    news: &[Results],
    rivals: &Rivals,
    rules: &CompareRules,
) -> Result<ResultsComparison> {
    let mut targets: IndexMap<&str, [Option<&Results>; 2]> = IndexMap::new();
    for (side, all) in [olds, news].into_iter().enumerate() {
        for results in all {
            targets.entry(&results.target).or_default()[side] = Some(results);
        }
    }
    targets.sort_keys();
    let mut comparison = ResultsComparison {
        ok: true,
        threshold_percent: rules.threshold,
        problems: Vec::new(),
        notes: Vec::new(),
    };
    for (target, sides) in targets {
        let mut notes = match sides {
            [Some(old), Some(new)] => remarks(old, new, rules)?,
            [Some(old), None]
                if !rules.allow_missing && old.best.iter().any(|best| best.checked) =>
            {
                vec!["it has no new results, as when it fails; if it was removed, pass --allow-missing".into()]
            }
            _ => Vec::new(),
        };
        notes.extend(why_stored(sides, rivals));
        comparison
            .notes
            .extend(notes.into_iter().map(|text| TargetNote { target: target.into(), text }));
        comparison.problems.extend(rows(target, sides, rivals, rules));
    }
    comparison.ok = !comparison.problems.iter().any(|row| row.verdict.is_regression());
    Ok(comparison)
}

fn rows(
    target: &str,
    sides: [Option<&Results>; 2],
    rivals: &Rivals,
    rules: &CompareRules,
) -> Vec<ComparedProblem> {
    let mut problems: IndexMap<_, [Option<&Best>; 2]> = IndexMap::new();
    for (side, results) in sides.iter().enumerate() {
        for best in results.iter().flat_map(|results| &results.best) {
            problems.entry(best.identity()).or_default()[side] = Some(best);
        }
    }
    let failures = sides[1].iter().flat_map(|new| &new.trials).filter(|trial| trial.has_failed());
    let failing: HashSet<_> =
        failures.map(|trial| identity(&trial.sweep, &trial.problem)).collect();
    let alike = matches!(sides, [Some(old), Some(new)] if are_alike(&old.device, &new.device));
    let are_comparable = sides[0].zip(sides[1]).and_then(changed_method).is_none();
    let row = |(identity, [old, new]): (_, [Option<&Best>; 2])| {
        let timed =
            old.zip(new).zip(sides[1]).map(|((old, new), results @ Results { device, .. })| {
                let times_ms = [old.winner.time_ms, new.winner.time_ms];
                match rivals.duel(results, new) {
                    Some(Duel::EqualCode) => {
                        let times_ms = if are_comparable { times_ms } else { [times_ms[1]; 2] };
                        (Method::EqualCode, times_ms, Some(TimeChange::NONE), Pace::Unchanged)
                    }
                    Some(Duel::Timed(PairedTimes { times_ms, change, pace })) => {
                        (Method::Paired, times_ms, Some(change), pace)
                    }
                    _ if !are_comparable => (Method::Stored, times_ms, None, Pace::Unsure),
                    _ => {
                        let change = TimeChange::between(old.into(), new.into(), device, alike);
                        let pace = change
                            .as_ref()
                            .map_or(Pace::Unchanged, |change| change.pace(rules.threshold));
                        (Method::Stored, times_ms, change, pace)
                    }
                }
            });
        let vanished = failing.contains(&identity) || (sides[1].is_none() && !rules.allow_missing);
        let verdict = match (old, new, timed.as_ref().map(|(.., pace)| pace)) {
            (None, ..) => ProblemChange::Added,
            (Some(old), None, _) if old.checked && vanished => ProblemChange::LostValidation,
            (_, None, _) => ProblemChange::Removed,
            (Some(old), Some(new), _) if old.checked && !new.checked => {
                ProblemChange::LostValidation
            }
            (.., Some(Pace::Slower)) => ProblemChange::Slower,
            (.., Some(Pace::Faster)) => ProblemChange::Faster,
            (.., Some(Pace::Unsure)) => ProblemChange::Unsure,
            _ => ProblemChange::Unchanged,
        };
        let side = |best: &Best, side: usize| ComparedWinner {
            params: best.winner.params.clone(),
            time_ms: timed.as_ref().map_or(best.winner.time_ms, |(_, times_ms, ..)| times_ms[side]),
            checked: best.checked,
        };
        let Best { sweep, problem, .. } = new.or(old)?;
        Some(ComparedProblem {
            target: target.into(),
            sweep: sweep.clone(),
            problem: problem.clone(),
            verdict,
            old: old.map(|best| side(best, 0)),
            new: new.map(|best| side(best, 1)),
            method: timed.as_ref().map(|(method, ..)| *method),
            change: timed.and_then(|(_, _, change, _)| change),
        })
    };
    problems.into_iter().filter_map(row).collect()
}

/// A note on why some of a target's winners were not timed in turns, if that is so.
fn why_stored(sides: [Option<&Results>; 2], rivals: &Rivals) -> Option<String> {
    let (old, new) = sides[0].zip(sides[1])?;
    let earlier = HashSet::<_>::from_iter(old.best.iter().map(Best::identity));
    let reason = |best: &Best| match rivals.duel(new, best) {
        Some(Duel::Impossible(reason)) => Some(format!(", since {reason}")),
        Some(_) => None,
        None => Some(String::new()),
    };
    let reason =
        new.best.iter().filter(|best| earlier.contains(&best.identity())).find_map(reason)?;
    if let Some([before, now]) = changed_method((old, new)) {
        return Some(format!(
            "not compared, since it was timed with {before}, and now with {now}; `compare --against` times both alike"
        ));
    }
    Some(format!("compared by stored times, which are noisier than times taken in turns{reason}"))
}

/// The old and the new method of timing a kernel, if they differ.
fn changed_method<'a>((old, new): (&'a Results, &'a Results)) -> Option<[&'a str; 2]> {
    // Release 0.1.0 names no method. On a CPU, it had today's default.
    let unnamed =
        if new.device.kind == "cpu" { "a warm cache" } else { "the method of release 0.1.0" };
    let [before, now] = [old, new].map(|results| results.timing.as_deref().unwrap_or(unnamed));
    (before != now).then_some([before, now])
}

/// Whether two devices are the same model. Their drivers may differ, since the effect of a new
/// driver is worth measuring.
fn are_alike(old: &DeviceInfo, new: &DeviceInfo) -> bool {
    (&old.name, &old.kind, old.compute_units) == (&new.name, &new.kind, new.compute_units)
}

/// Returns notes on what has changed about a target besides its times. Different devices are an
/// error unless the rules allow them.
fn remarks(old: &Results, new: &Results, rules: &CompareRules) -> Result<Vec<String>> {
    let mut remarks = Vec::new();
    // Release 0.1.0 gave the machine of a CK program no name and no compute units.
    let is_unnamed = [old, new].iter().any(|results| results.device.compute_units == 0);
    if is_unnamed && old.device.kind == new.device.kind {
        remarks.push("release 0.1.0 did not record its machine, which may be another one".into());
    } else if !are_alike(&old.device, &new.device) {
        let [before, now] = [old, new].map(|Results { device, .. }| {
            format!("{} ({})", device.name, counted(device.compute_units, "compute unit"))
        });
        ensure!(
            rules.allow_different_devices,
            "{} was timed on different devices, {before} and {now}; make both on one, or pass --allow-different-devices",
            new.target
        );
        remarks.push(format!("the device changed from {before} to {now}"));
    } else if old.device.driver != new.device.driver {
        remarks.push(format!(
            "the driver changed from {} to {}",
            old.device.driver, new.device.driver
        ));
    }
    let variant =
        |trial: &Trial| (identity(&trial.sweep, &trial.problem), identity(&None, &trial.params));
    let passed = old.trials.iter().filter(|trial| trial.status == Status::Ok);
    let passed: HashSet<_> = passed.map(variant).collect();
    let broken =
        new.trials.iter().filter(|trial| trial.has_failed() && passed.contains(&variant(trial)));
    match broken.count() as u64 {
        0 => {}
        count => remarks.push(format!("{} that passed before now failed", counted(count, "trial"))),
    }
    Ok(remarks)
}

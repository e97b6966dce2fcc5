//! Two sets of results side by side: what got slower, and what is no longer validated.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};
use graphrun_kernels::Status;
use indexmap::IndexMap;
use serde::Serialize;

use super::change::TimeChange;
use crate::input::{Values, describe};
use crate::results::{self, Best, DeviceInfo, Results, Trial, counted};

pub struct CompareRules {
    /// The smallest slowdown that counts as a regression, in percent.
    pub threshold: f64,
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

/// Compares two sets of results. Each path is a `results/` folder, a project, one target's folder
/// or a `results.json`.
pub fn compare(old: &Path, new: &Path, rules: &CompareRules) -> Result<ResultsComparison> {
    let (mut olds, mut news) = (load(old)?, load(new)?);
    ensure!(!olds.is_empty(), "{} holds no {} of a kernel target", old.display(), results::FILE);
    // If both paths name one target, the two are compared even if their names differ.
    if [old, new].into_iter().all(is_one_target) {
        olds[0].target.clone_from(&news[0].target);
    } else if is_one_target(old) {
        news.retain(|results| results.target == olds[0].target);
    } else if is_one_target(new) {
        olds.retain(|results| results.target == news[0].target);
    }
    let mut targets: IndexMap<&str, [Option<&Results>; 2]> = IndexMap::new();
    for (side, all) in [&olds, &news].into_iter().enumerate() {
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
        let notes = match sides {
            [Some(old), Some(new)] => remarks(old, new, rules)?,
            [Some(old), None]
                if !rules.allow_missing && old.best.iter().any(|best| best.checked) =>
            {
                vec!["it has no new results, as when it fails; if it was removed, pass --allow-missing".into()]
            }
            _ => Vec::new(),
        };
        comparison
            .notes
            .extend(notes.into_iter().map(|text| TargetNote { target: target.into(), text }));
        comparison.problems.extend(rows(target, sides, rules));
    }
    comparison.ok = !comparison.problems.iter().any(|row| row.verdict.is_regression());
    Ok(comparison)
}

fn is_one_target(path: &Path) -> bool {
    path.is_file() || path.join(results::FILE).is_file()
}

fn load(path: &Path) -> Result<Vec<Results>> {
    let inner = path.join(crate::input::paths::RESULTS);
    match is_one_target(path) {
        true if path.is_file() => Ok(vec![Results::read(path)?]),
        true => Ok(vec![Results::read(&path.join(results::FILE))?]),
        false if inner.is_dir() && !is_one_target(&inner) => Results::all_in(&inner),
        false => Results::all_in(path),
    }
}

/// Names a problem, in whatever order its variables were written.
fn identity(sweep: &Option<String>, values: &Values) -> (Option<String>, String) {
    let mut values = values.clone();
    values.sort_keys();
    (sweep.clone(), describe(&values))
}

fn rows(target: &str, sides: [Option<&Results>; 2], rules: &CompareRules) -> Vec<ComparedProblem> {
    let mut problems: IndexMap<_, [Option<&Best>; 2]> = IndexMap::new();
    for (side, results) in sides.iter().enumerate() {
        for best in results.iter().flat_map(|results| &results.best) {
            problems.entry(identity(&best.sweep, &best.problem)).or_default()[side] = Some(best);
        }
    }
    let failures = sides[1].iter().flat_map(|new| &new.trials).filter(|trial| trial.has_failed());
    let failing: HashSet<_> =
        failures.map(|trial| identity(&trial.sweep, &trial.problem)).collect();
    let alike = matches!(sides, [Some(old), Some(new)] if are_alike(&old.device, &new.device));
    let row = |(identity, [old, new]): (_, [Option<&Best>; 2])| {
        let change = old.zip(new).and_then(|(old, new)| {
            TimeChange::between(old.into(), new.into(), &sides[1]?.device, alike)
        });
        let vanished = failing.contains(&identity) || (sides[1].is_none() && !rules.allow_missing);
        let verdict = match (old, new, &change) {
            (None, ..) => ProblemChange::Added,
            (Some(old), None, _) if old.checked && vanished => ProblemChange::LostValidation,
            (_, None, _) => ProblemChange::Removed,
            (Some(old), Some(new), _) if old.checked && !new.checked => {
                ProblemChange::LostValidation
            }
            (.., Some(change)) if change.is_slowdown(rules.threshold) => ProblemChange::Slower,
            (.., Some(change)) if change.is_speedup(rules.threshold) => ProblemChange::Faster,
            _ => ProblemChange::Unchanged,
        };
        let side = |best: &Best| ComparedWinner {
            params: best.winner.params.clone(),
            time_ms: best.winner.time_ms,
            checked: best.checked,
        };
        let Best { sweep, problem, .. } = new.or(old)?;
        Some(ComparedProblem {
            target: target.into(),
            sweep: sweep.clone(),
            problem: problem.clone(),
            verdict,
            old: old.map(side),
            new: new.map(side),
            change,
        })
    };
    problems.into_iter().filter_map(row).collect()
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

//! What the user is told about a sweep, whether it succeeded or failed.

use std::collections::{BTreeMap, HashMap};

use graphrun_kernels::{SPILL_BYTES, Status};
use indexmap::IndexSet;

use crate::input::describe;
use crate::results::{
    BaselineTime, Best, Energy, LOG_LINES, Results, Trial, at_most, breakdown, counted, excerpt,
    figure, listed, table,
};
use crate::sweep::runner::{SweepTrial, SweptProblem};

const MOST_WINNERS: usize = 24;
const MOST_FAILURES: usize = 5;
const MOST_DOUBTS: usize = 2;
const MOST_SKIP_REASONS: usize = 3;

/// What the summary needs to know about a winner, beyond its entry in the results.
pub struct WinnerDetails {
    /// The label of the winner's problem.
    pub label: String,
    pub name: String,
    /// The winner's position among all of the target's trials.
    pub trial: usize,
}

/// The summary of a target that was made. `winners` has an entry for each of `results.best`.
pub(super) fn summary(results: &Results, winners: &[WinnerDetails], problems: usize) -> String {
    let Results { target, device, trials, best, .. } = results;
    let mut lines = vec![format!("results/{target} on {} ({})", device.name, device.kind)];
    let (counts, points) = (status_counts(trials.iter()), results.possible_trials.unwrap_or(0));
    if results.quick {
        lines.push(format!("  {counts}; --quick tried only the last winner and its ties"));
    } else if (trials.len() as u64) < points {
        lines.push(format!("  {counts}, out of {points} possible"));
    } else if trials.len() != 1 || best.is_empty() {
        lines.push(format!("  {counts}"));
    }
    // The first variant that lost by the audit is shown in full, since its log has the ways out.
    let (mut lost, failed): (Vec<_>, Vec<_>) = trials
        .iter()
        .filter(|trial| trial.has_failed())
        .partition(|trial| trial.failed_probe.is_some());
    let first_lost = (!lost.is_empty()).then(|| lost.remove(0));
    let name = |trial: &Trial| {
        let mut varying = trial.problem.clone();
        varying.retain(|name, value| {
            trials.iter().any(|other| other.problem.get(name) != Some(value))
        });
        let on = if varying.is_empty() { "" } else { " on " };
        format!("{}{on}{}", describe(&trial.params), describe(&varying))
    };
    lines.extend(first_lost.map(|trial @ Trial { status, log, .. }| {
        format!("  {status}: {}: {}", name(trial), excerpt("    ", log, LOG_LINES).trim_start())
    }));
    let failures = lost.into_iter().chain(failed).map(|trial| {
        let Trial { status, log, .. } = trial;
        let line = log.lines().find(|line| line.contains("error")).or(log.lines().next());
        format!("  {status}: {}: {}", name(trial), line.unwrap_or_default())
    });
    let rest = |more| format!("  and {more} more, with their logs in results.json");
    lines.extend(at_most(MOST_FAILURES, failures, rest));
    lines.extend(skips(trials));
    lines.extend(equal_variants(trials));
    let unmet = Vec::from_iter(
        trials.iter().filter(|trial| trial.status == Status::Ok && !trial.unmet.is_empty()),
    );
    if let Some(Trial { params, unmet: reasons, .. }) = unmet.first() {
        lines.push(format!(
            "  {} cannot win, such as {}: {}",
            unmet.len(),
            describe(params),
            reasons[0]
        ));
    }
    match problems - best.len() {
        0 => {}
        1 => lines.push("  1 problem has no winner".into()),
        count => lines.push(format!("  {count} problems have no winner")),
    }
    let shown = || best.iter().zip(winners).take(MOST_WINNERS);
    let rows: Vec<_> =
        shown().map(|(best, winner)| row(winner, best, &trials[winner.trial])).collect();
    lines.extend((!rows.is_empty()).then(|| table("  ", &rows)));
    lines.extend(shown().filter_map(|(best, winner)| against_baselines(best, &winner.label)));
    if best.len() > MOST_WINNERS {
        lines.push(format!("  and {} more in results.json", best.len() - MOST_WINNERS));
    }
    let dropped = IndexSet::<_>::from_iter(best.iter().flat_map(|best| &best.audit.dropped));
    let dropped = Vec::from_iter(dropped.into_iter().map(String::as_str));
    lines
        .extend((!dropped.is_empty()).then(|| listed("  the audit could not try: ", &dropped, "")));
    let doubts = IndexSet::<_>::from_iter(best.iter().flat_map(|best| best.audit.doubts()));
    let explain = |doubt: String| format!("  {}", excerpt("    ", &doubt, LOG_LINES).trim_start());
    let rest = |more| format!("  and {more} more doubts in results.json");
    lines.extend(at_most(MOST_DOUBTS, doubts.into_iter().map(explain), rest));
    for (_, WinnerDetails { label, trial, .. }) in shown() {
        let Trial { resources, printed, .. } = &trials[*trial];
        if let Some(bytes) = resources.get(SPILL_BYTES).filter(|bytes| **bytes > 0.0) {
            let on = on_problem(label);
            lines.push(format!(
                "  {on}the winner spills {bytes} bytes, since it has too few registers"
            ));
        }
        if !printed.is_empty() {
            let who = if label.is_empty() { "it" } else { label };
            lines.push(format!("  {who} printed:\n{}", excerpt("    ", printed, LOG_LINES)));
        }
    }
    lines.join("\n")
}

fn against_baselines(best: &Best, label: &str) -> Option<String> {
    let against = |(name, BaselineTime { time_ms, speedup, checked, .. }): (&String, &_)| {
        let digits =
            if *speedup < 2.0 { (1.0 - speedup.log10().floor()).max(2.0) as usize } else { 1 };
        let unchecked = if *checked { "" } else { ", not validated" };
        format!("{speedup:.digits$} times as fast as {name} ({} ms{unchecked})", figure(*time_ms))
    };
    let all = Vec::from_iter(best.baselines.iter().map(against));
    (!all.is_empty()).then(|| format!("  {}{}", on_problem(label), all.join("; ")))
}

/// The start of a sentence about one problem. It is empty if the target has no other.
fn on_problem(label: &str) -> String {
    if label.is_empty() { String::new() } else { format!("on {label}, ") }
}

/// A line about the variants that share a measurement, and the parameters that made no difference.
fn equal_variants(trials: &[Trial]) -> Option<String> {
    let count = trials.iter().filter(|trial| trial.same_as.is_some()).count();
    let example = trials.iter().find(|trial| trial.same_as.is_some())?;
    // A parameter has no effect if the trials that differ only in it are always equal.
    let has_no_effect = |name: &&String| {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for trial in trials.iter().filter(|trial| trial.status == Status::Ok) {
            let mut others = trial.params.clone();
            others.shift_remove(*name);
            let group = groups.entry((&trial.sweep, describe(&trial.problem), describe(&others)));
            group.or_default().push(trial.same_as.as_ref().unwrap_or(&trial.params));
        }
        groups.values().any(|group| group.len() > 1)
            && groups.values().all(|group| group.iter().all(|params| *params == group[0]))
    };
    let names = Vec::from_iter(example.params.keys().filter(has_no_effect).map(String::as_str));
    let cause = listed("; ", &names, " had no effect");
    Some(format!("  {count} equal to another variant, and not timed again{cause}"))
}

/// A line for each of the most common reasons why trials were skipped.
fn skips(trials: &[Trial]) -> impl Iterator<Item = String> {
    let mut counts = BTreeMap::new();
    for trial in trials.iter().filter(|trial| trial.status == Status::Skipped) {
        *counts.entry(&trial.log).or_insert(0_u64) += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let line = |(reason, count)| format!("  {count} skipped: {reason}");
    counts.into_iter().take(MOST_SKIP_REASONS).map(line)
}

fn row(
    WinnerDetails { label, name, .. }: &WinnerDetails,
    best: &Best,
    trial: &Trial,
) -> Vec<String> {
    let winner = &best.winner;
    let mut row = Vec::from_iter((!label.is_empty()).then(|| label.to_owned()));
    let clock = if best.host_clock { " by the host's clock" } else { "" };
    row.push(format!("{}{clock}", winner.describe_time()));
    row.extend(best.metrics.iter().map(|(name, value)| format!("{} {name}", figure(*value))));
    if let Energy { energy_j: Some(energy), power_w: Some(power) } = winner.energy {
        row.push(format!("{} J at {power:.0} W", figure(energy)));
    }
    let error = trial.worst_error.filter(|error| *error > 0.0);
    let error = error.map(|error| format!(" (worst error {error:.1e})"));
    row.push(best.verdict() + &error.unwrap_or_default());
    if !winner.params.is_empty() {
        let ties = if best.ties.len() > 1 {
            format!(" (tied with {})", counted(best.ties.len() as u64 - 1, "other"))
        } else {
            String::new()
        };
        row.push(format!("winner: {name}{ties}"));
    }
    row
}

fn status_counts<'a>(trials: impl Iterator<Item = &'a Trial>) -> String {
    breakdown("trial", trials.map(|trial| trial.status), |status| status)
}

/// Explains why a problem has no valid variant, by showing the first trial of each status.
pub fn no_winner(place: &str, problem: &SweptProblem, trials: &[SweepTrial]) -> String {
    let trials = || trials.iter().map(|evaluated| &evaluated.trial);
    let on = on_problem(&problem.label);
    let firsts: BTreeMap<_, _> = trials().rev().map(|trial| (trial.status, trial)).collect();
    let failures = firsts
        .into_values()
        .map(|trial| match (trial.status, trial.unmet.first()) {
            (Status::Ok, Some(reason)) => format!("{}: {reason}", describe(&trial.params)),
            _ => trial.describe_failure(),
        })
        .collect::<Vec<_>>()
        .join("\n");
    match trials().count() {
        0 => format!(
            "{place}: {on}the constraints leave no variant; loosen them, or give the parameters more values"
        ),
        1 => format!("{place}: {on}{failures}"),
        _ => format!("{place}: {on}no variant is valid ({})\n{failures}", status_counts(trials())),
    }
}

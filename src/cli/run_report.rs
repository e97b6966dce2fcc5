//! Prints what a run did, as the closing summary or as JSON.

use std::time::Duration;

use graphrun_graph::{Kind, Tally};
use serde_json::{Map, Value, json};

use super::wrap::wrapped;
use crate::input::Exit;
use crate::input::paths::results_of;
use crate::make::{RunSummary, StoredSweep, TargetStatus, TargetSummary};
use crate::results::{Best, Results, counted, listed};

pub fn node_counts(tally: &Tally) -> Value {
    let count = |kind: Kind| {
        let mut count = json!({ "ran": tally[kind].ran, "cached": tally[kind].cached, "failed": tally[kind].failed });
        if tally[kind].would_run > 0 {
            count["would_run"] = tally[kind].would_run.into();
        }
        (kind.name().to_owned(), count)
    };
    Map::from_iter(Kind::ALL.map(count)).into()
}

/// Builds the object that `make --json` prints.
pub fn json(summary: &RunSummary) -> Value {
    let target = |target: &TargetSummary| {
        let mut object = json!({ "name": target.name, "status": target.status.name() });
        if let TargetStatus::Failed { message, .. } = &target.status {
            object["error"] = message.as_str().into();
        }
        if target.status.is_published()
            && !target.summary.is_empty()
            && let Ok(Some(Results { best, .. })) = Results::of_target(&results_of(&target.name))
        {
            object["winners"] = best.iter().map(winner).collect();
        }
        if let Some(sweep) = &target.stored_sweep {
            object["stored_sweep"] = json!(sweep);
        }
        if !target.failed_trials.is_empty() {
            object["trials"] = json!(target.failed_trials);
        }
        if let Some(findings) = &target.findings {
            object["sanitized"] = (**findings).clone();
        }
        object
    };
    let (nodes, targets) =
        (node_counts(&summary.tally()), Vec::from_iter(summary.targets.iter().map(target)));
    json!({ "ok": summary.exit() == Exit::Done, "nodes": nodes, "targets": targets })
}

fn winner(best: &Best) -> Value {
    let Best { sweep, problem, winner, metrics, checked, unchecked, audit, .. } = best;
    json!({
        "sweep": sweep, "problem": problem, "params": winner.params, "time_ms": winner.time_ms,
        "metrics": metrics, "checked": checked, "unchecked": unchecked,
        "verdict": best.verdict(), "audit": audit,
    })
}

/// Builds the summary that `make` prints at the end of a run.
pub fn text(summary: &RunSummary, elapsed: Duration) -> String {
    const MOST_LISTED: usize = 20;
    let summaries = summary.targets.iter().map(|target| wrapped(&target.summary));
    let mut lines = Vec::from_iter(summaries.filter(|summary| !summary.is_empty()));
    let mut unfinished = Vec::from_iter(&summary.targets);
    unfinished
        .retain(|target| !target.status.is_published() && target.status != TargetStatus::Clean);
    unfinished.sort_by_key(|target| !matches!(target.status, TargetStatus::Failed { .. }));
    lines.extend(
        unfinished.iter().take(MOST_LISTED).map(|target| {
            wrapped(&format!("results/{} {}", target.name, target.status.in_words()))
        }),
    );
    if unfinished.len() > MOST_LISTED {
        lines.push(format!("and {} more", unfinished.len() - MOST_LISTED));
    }
    let stored = summary
        .targets
        .iter()
        .filter_map(|target| Some(stored_sweep(&target.name, target.stored_sweep.as_ref()?)));
    lines.extend(stored.take(MOST_LISTED));
    let tally = summary.tally();
    let total = tally.total();
    let by_kind = |count: fn(&graphrun_graph::Count) -> u32| {
        let kinds = Kind::ALL.into_iter().filter(|kind| count(&tally[*kind]) > 0);
        let parts: Vec<_> = kinds.map(|kind| format!("{} {kind}", count(&tally[kind]))).collect();
        listed("\n  ", &parts, "")
    };
    let (done, kinds) = match total.would_run {
        0 => (format!("{} ran", counted(total.ran, "node")), by_kind(|count| count.ran)),
        nodes => (
            format!("at least {} would run", counted(nodes, "node")),
            by_kind(|count| count.would_run),
        ),
    };
    let failed =
        if total.failed > 0 { format!(", {} failed", total.failed) } else { String::new() };
    lines.push(wrapped(&format!(
        "{}: {done}, {} cached{failed}, in {:.2} s{kinds}",
        counted(summary.targets.len(), "target"),
        total.cached,
        elapsed.as_secs_f64()
    )));
    lines.join("\n")
}

/// Says that a target's sweep is not lost, and how to bring it back.
fn stored_sweep(target: &str, sweep: &StoredSweep) -> String {
    let StoredSweep { command, variants, winner, changed } = sweep;
    let winner = winner.as_ref().map(|winner| format!(", won by {winner},")).unwrap_or_default();
    let undo = match &changed[..] {
        [] => String::new(),
        files => format!("undo the changes to {} and ", files.join(", ")),
    };
    let sentences = wrapped(&format!(
        "{target}: the sweep of {variants} variants{winner} is still stored\n  to bring it back, {undo}run:"
    ));
    // The command stays on one line, so that it can be copied.
    format!("{sentences}\n    {command}")
}

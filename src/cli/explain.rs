//! `graphrun explain`.

use anyhow::Result;
use graphrun_graph::{Kind, State, Visit};
use indexmap::IndexMap;
use serde_json::json;

use super::output::{say, say_json};
use super::selection::Selection;
use crate::input::Exit;
use crate::make::{TargetStatus, TargetSummary};
use crate::results::{at_most, counted};

const MOST_RECORDS: usize = 8;

/// Says why nodes would run now or, for a target that is up to date, why they ran last time
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun explain results/gemm")]
pub struct ExplainArgs {
    #[command(flatten)]
    pub selection: Selection,
}

impl ExplainArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let summary = self.selection.dry_run()?;
        if json {
            let node = |visit: &Visit| json!({ "kind": visit.kind, "name": visit.name, "state": visit.state, "reasons": visit.reasons });
            let target = |target: &TargetSummary| json!({ "name": target.name, "status": target.status.name(), "nodes": Vec::from_iter(executed(target).map(node)), "spared": Vec::from_iter(spared(target).map(node)), "records": Vec::from_iter(records(target).map(node)) });
            say_json(&json!({ "targets": Vec::from_iter(summary.targets.iter().map(target)) }))?;
        } else {
            summary.targets.iter().try_for_each(describe)?;
        }
        // Explaining why a target failed is a success. Only a bad request is an error here.
        Ok(Some(summary.exit()).filter(|exit| *exit == Exit::Refused).unwrap_or_default())
    }
}

fn visits(target: &TargetSummary) -> impl Iterator<Item = &Visit> {
    let visits = target.history.iter().flat_map(|history| &history.visits);
    visits.filter(|visit| visit.state != State::NotReached)
}

fn executed(target: &TargetSummary) -> impl Iterator<Item = &Visit> {
    visits(target).filter(|visit| visit.is_work() && visit.state != State::Cached)
}

/// The builds whose files have changed, but not their code.
fn spared(target: &TargetSummary) -> impl Iterator<Item = &Visit> {
    visits(target).filter(|visit| visit.state == State::Cached && !visit.reasons.is_empty())
}

/// The records of earlier sweeps that the target has looked for.
fn records(target: &TargetSummary) -> impl Iterator<Item = &Visit> {
    visits(target).filter(|visit| !visit.is_work())
}

fn describe(target: &TargetSummary) -> Result<()> {
    let mut groups: IndexMap<(Kind, &[String]), usize> = IndexMap::new();
    for visit in executed(target) {
        *groups.entry((visit.kind, &visit.reasons)).or_default() += 1;
    }
    groups.sort_by_key(|(kind, _), _| *kind);
    let heading = match (&target.status, groups.is_empty()) {
        (_, true) => "",
        (TargetStatus::OutOfDate, _) => "; these would run first:",
        _ => "; last time, these ran:",
    };
    say(format!("results/{} {}{heading}", target.name, target.status.in_words()))?;
    for ((kind, reasons), count) in &groups {
        say(format!("  {}: {}", counted(*count, &format!("{kind} node")), reasons.join(", ")))?;
    }
    let mut untouched: IndexMap<&[String], usize> = IndexMap::new();
    for visit in spared(target) {
        *untouched.entry(&visit.reasons).or_default() += 1;
    }
    for (reasons, count) in untouched {
        let touched = groups.get(&(Kind::Build, reasons)).unwrap_or(&0);
        let all = counted(count + touched, "variant");
        say(format!("  {}; {touched} of {all} compile that code", reasons.join(", ")))?;
    }
    let lines = records(target).map(|Visit { name, state, reasons, .. }| match state {
        State::Cached => format!("  {name}: from an earlier sweep"),
        _ => format!("  {name}: not from an earlier sweep ({})", reasons.join(", ")),
    });
    let rest = |more| format!("  and {more} more, which --json lists");
    at_most(MOST_RECORDS, lines, rest).into_iter().try_for_each(say)
}

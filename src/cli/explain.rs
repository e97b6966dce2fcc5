//! `graphrun explain`.

use anyhow::Result;
use graphrun_graph::{Kind, State, Visit};
use indexmap::IndexMap;
use serde_json::json;

use super::make::Selection;
use crate::cli::output::{say, say_json};
use crate::input::error::Exit;
use crate::make::{Standing, TargetReport};
use crate::results::text::counted;

/// Says why nodes would run now or, for a target that is up to date, why they ran last time
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun explain results/gemm")]
pub struct Explain {
    #[command(flatten)]
    selection: Selection,
}

impl Explain {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let report = self.selection.dry_run()?;
        if json {
            let node = |visit: &Visit| json!({ "kind": visit.kind, "name": visit.name, "state": visit.state, "reasons": visit.reasons });
            let target = |target: &TargetReport| json!({ "name": target.name, "status": target.standing.name(), "nodes": Vec::from_iter(executed(target).map(node)) });
            say_json(&json!({ "targets": Vec::from_iter(report.targets.iter().map(target)) }))?;
        } else {
            report.targets.iter().for_each(describe);
        }
        // A failure that is remembered has been explained; only a bad request is an error here.
        Ok(Some(report.exit()).filter(|exit| *exit == Exit::Refused).unwrap_or_default())
    }
}

fn executed(target: &TargetReport) -> impl Iterator<Item = &Visit> {
    let visits = target.history.iter().flat_map(|history| &history.visits);
    visits.filter(|visit| matches!(visit.state, State::Ran | State::WouldRun))
}

fn describe(target: &TargetReport) {
    let mut groups: IndexMap<(Kind, &[String]), usize> = IndexMap::new();
    for visit in executed(target) {
        *groups.entry((visit.kind, &visit.reasons)).or_default() += 1;
    }
    groups.sort_by_key(|(kind, _), _| *kind);
    let heading = match (&target.standing, groups.is_empty()) {
        (_, true) => "",
        (Standing::OutOfDate, _) => "; these would run first:",
        _ => "; last time, these ran:",
    };
    say(format!("results/{} {}{heading}", target.name, target.standing.in_words()));
    for ((kind, reasons), count) in groups {
        say(format!("  {}: {}", counted(count, &format!("{kind} node")), reasons.join(", ")));
    }
}

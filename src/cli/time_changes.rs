//! The lines in which `make --watch` compares each winner's time with that of the previous run.

use std::collections::HashMap;
use std::path::Path;

use crate::input::paths::RESULTS;
use crate::input::problem_name;
use crate::inspect::regression::TimeChange;
use crate::make::{RunSummary, TargetStatus};
use crate::results::{Best, Results, figure};

const MOST_LINES: usize = 24;

/// Each target's last results. They are kept in memory because a failed run removes the files.
pub struct PreviousResults(HashMap<String, Results>);

impl PreviousResults {
    /// Starts from the published results, so that the first run has something to be compared with.
    pub fn published() -> Self {
        let published = Results::all_in(Path::new(RESULTS)).unwrap_or_default();
        Self(published.into_iter().map(|results| (results.target.clone(), results)).collect())
    }

    /// Returns a line for each winner of the targets that were made, which compares its time with
    /// the previous one.
    pub fn compare(&mut self, summary: &RunSummary) -> Vec<String> {
        let mut lines = Vec::new();
        for target in summary.targets.iter().filter(|target| target.status == TargetStatus::Made) {
            let Some(now) = Results::published(&target.name) else { continue };
            let before = self.0.get(&target.name).filter(|before| before.device == now.device);
            let winners = before.iter().flat_map(|before| &before.best);
            let earlier = HashMap::<_, _>::from_iter(winners.map(|best| (name_of(best), best)));
            for best in &now.best {
                let (name, is_only) = (name_of(best), now.best.len() == 1);
                let title =
                    if is_only { target.name.clone() } else { format!("{} {name}", target.name) };
                let change = earlier.get(&name).and_then(|old| in_words(old, best, &now));
                lines.extend(change.map(|change| format!("{title}: {change}")));
            }
            self.0.insert(target.name.clone(), now);
        }
        lines.truncate(MOST_LINES);
        lines
    }
}

fn name_of(best: &Best) -> String {
    problem_name(best.sweep.as_deref(), &best.problem)
}

fn in_words(old: &Best, new: &Best, results: &Results) -> Option<String> {
    let change = TimeChange::between(old.into(), new.into(), &results.device, true)?;
    let verdict = match (change.is_speedup(0.0), change.is_slowdown(0.0)) {
        (true, _) => "faster",
        (_, true) => "slower",
        _ => "within the noise",
    };
    let (now, before) = (new.winner.time_ms, old.winner.time_ms);
    let (percent, unchecked) =
        (100.0 * (now / before - 1.0), if new.checked { "" } else { ", not validated" });
    Some(format!(
        "{} ms, previously {} ms ({percent:+.1}%, {verdict}{unchecked})",
        figure(now),
        figure(before)
    ))
}

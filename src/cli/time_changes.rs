//! The lines in which `make --watch` compares each winner's time with that of the previous run.

use std::collections::HashMap;
use std::path::Path;

use crate::input::paths::RESULTS;
use crate::input::problem_name;
use crate::inspect::regression::{CompareRules, ComparedProblem, Method, ProblemChange, compare};
use crate::make::{RunSummary, TargetStatus};
use crate::recipe::Rivals;
use crate::results::{Results, figure};

const MOST_LINES: usize = 24;
/// The user is waiting, so the winners get little time, and any clear change is of interest.
const RULES: CompareRules = CompareRules {
    threshold: 2.0,
    seconds: 1.0,
    allow_different_devices: false,
    allow_missing: true,
};

/// Each target's last results. They are kept in memory because a failed run removes the files.
pub struct PreviousResults(HashMap<String, Results>);

impl PreviousResults {
    /// Starts from the published results, so that the first run has something to be compared with.
    pub fn published() -> Self {
        let published = Results::all_in(Path::new(RESULTS)).unwrap_or_default();
        Self(published.into_iter().map(|results| (results.target.clone(), results)).collect())
    }

    /// The winners that the next run is to time in turns with its own.
    pub fn rivals(&self) -> Rivals {
        Rivals::new(self.0.values(), RULES.threshold, RULES.seconds)
    }

    /// Returns a line for each winner of the targets that were made, which compares its time with
    /// the previous one.
    pub fn compare(&mut self, summary: &RunSummary, rivals: &Rivals) -> Vec<String> {
        let mut lines = Vec::new();
        for target in summary.targets.iter().filter(|target| target.status == TargetStatus::Made) {
            let Some(now) = Results::published(&target.name) else { continue };
            let before = self.0.insert(target.name.clone(), now.clone());
            let is_only = now.best.len() == 1;
            let compared = compare(before.as_slice(), &[now], rivals, &RULES);
            lines.extend(
                compared
                    .iter()
                    .flat_map(|all| &all.problems)
                    .filter_map(|row| in_words(row, is_only)),
            );
        }
        lines.truncate(MOST_LINES);
        lines
    }
}

fn in_words(row: &ComparedProblem, is_only: bool) -> Option<String> {
    let (old, new) = row.old.as_ref().zip(row.new.as_ref())?;
    let percent = row.change.as_ref().map_or(0.0, |change| change.percent);
    let verdict = match (row.verdict, row.method?) {
        (_, Method::EqualCode) => "the same code",
        (ProblemChange::Faster, _) => "faster",
        (ProblemChange::Slower, _) => "slower",
        (ProblemChange::LostValidation, _) => "it was validated",
        _ if row.change.is_none() && row.verdict == ProblemChange::Unsure => return None,
        _ => "within the noise",
    };
    let stored = if row.method == Some(Method::Stored) { ", by stored times" } else { "" };
    let unchecked = if new.checked { "" } else { ", not validated" };
    let problem = if is_only {
        String::new()
    } else {
        format!(" {}", problem_name(row.sweep.as_deref(), &row.problem))
    };
    Some(format!(
        "{}{problem}: {} ms, previously {} ms ({percent:+.1}%, {verdict}{stored}{unchecked})",
        row.target,
        figure(new.time_ms),
        figure(old.time_ms)
    ))
}

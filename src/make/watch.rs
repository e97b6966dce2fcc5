//! `make --watch`: makes the targets again whenever something that they looked at has changed.
//!
//! It polls the very facts that decide whether a target is up to date. They name paths, absent ones
//! too, so neither a save by renaming nor a network file system can hide a change.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use graphrun_graph::Facts;
use graphrun_kernels::worker::Pool;

use super::{Report, Standing};
use crate::input::paths::{RESULTS, STATE, results_of};
use crate::input::values::describe;
use crate::inspect::regression::Change;
use crate::results::text::figure;
use crate::results::{self, Best, Results};

/// Also how long files must rest, since an editor saves in several steps.
const TICK: Duration = Duration::from_millis(50);
/// However large the project, polling takes at most one part in so many of a core.
const LEAST_REST: u32 = 20;
const MOST_LINES: usize = 24;

/// What lasts from one run to the next.
#[derive(Default)]
pub struct Watch {
    pub(super) pool: Option<Arc<Pool>>,
    /// `None` until a run has got as far as its manifest.
    watched: Option<Facts>,
    /// Each target's last results, which outlast a run in which it fails.
    previous: HashMap<String, Results>,
}

impl Watch {
    /// One that compares the first run with what is published.
    pub fn new() -> Self {
        let published = Results::all_in(Path::new(RESULTS)).unwrap_or_default();
        let previous = published.into_iter().map(|results| (results.target.clone(), results));
        Self { previous: previous.collect(), ..Self::default() }
    }

    pub(super) fn observe(&mut self, facts: &Facts) {
        let is_ours = |path: &Path| path.starts_with(RESULTS) || path.starts_with(STATE);
        self.watched = Some(facts.of_paths(|path| !is_ours(path)));
    }

    pub fn has_files(&self) -> bool {
        self.watched.is_some()
    }

    /// Waits for a change, and gives the paths.
    pub fn wait(&mut self) -> Vec<PathBuf> {
        let (watched, mut changed, mut pause) =
            (self.watched.get_or_insert_default(), Vec::new(), TICK);
        loop {
            std::thread::sleep(pause);
            let (start, latest) = (Instant::now(), watched.refresh());
            pause = TICK.max(LEAST_REST * start.elapsed()).min(100 * TICK);
            if latest.is_empty() && !changed.is_empty() {
                changed.sort();
                changed.dedup();
                return changed;
            }
            changed.extend(latest);
        }
    }

    /// A line for each winner of the targets that were made, with its time against the previous one.
    pub fn compare(&mut self, report: &Report) -> Vec<String> {
        let mut lines = Vec::new();
        for target in report.targets.iter().filter(|target| target.standing == Standing::Made) {
            let Ok(now) = Results::read(&results_of(&target.name).join(results::FILE)) else {
                continue;
            };
            let before =
                self.previous.get(&target.name).filter(|before| before.device == now.device);
            let earlier: HashMap<_, _> = before
                .iter()
                .flat_map(|before| &before.best)
                .map(|best| (name_of(best), best))
                .collect();
            for best in &now.best {
                let (name, is_only) = (name_of(best), now.best.len() == 1);
                let title =
                    if is_only { target.name.clone() } else { format!("{} {name}", target.name) };
                let change = earlier.get(&name).and_then(|old| in_words(old, best, &now));
                lines.extend(change.map(|change| format!("{title}: {change}")));
            }
            self.previous.insert(target.name.clone(), now);
        }
        lines.truncate(MOST_LINES);
        lines
    }
}

fn name_of(best: &Best) -> String {
    Vec::from_iter(best.sweep.iter().cloned().chain([describe(&best.problem)])).join(" ")
}

fn in_words(old: &Best, new: &Best, results: &Results) -> Option<String> {
    let change = Change::between(old.into(), new.into(), &results.device, true)?;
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

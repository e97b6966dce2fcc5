//! `make --watch`: makes the targets again whenever something that they looked at has changed.
//!
//! It polls the very facts that decide whether a target is up to date. They name paths, absent ones
//! too, so neither a save by renaming nor a network file system can hide a change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use graphrun_graph::Facts;
use graphrun_kernels::worker::Pool;

use crate::input::paths::{RESULTS, STATE};

/// Also how long files must rest, since an editor saves in several steps.
const TICK: Duration = Duration::from_millis(50);
/// However large the project, polling takes at most one part in so many of a core.
const LEAST_REST: u32 = 20;

/// What lasts from one run to the next.
#[derive(Default)]
pub struct Watcher {
    pub(super) pool: Option<Arc<Pool>>,
    /// `None` until a run has got as far as its manifest.
    watched: Option<Facts>,
}

impl Watcher {
    /// Remembers the files that a run looked at, other than the ones that graphrun writes.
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
}

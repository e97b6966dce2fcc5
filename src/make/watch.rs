//! `make --watch`: makes the targets again whenever something that they looked at has changed.
//!
//! The watcher polls the same facts that decide whether a target is up to date. Those facts name
//! paths, including absent ones, so it notices a save by renaming and works on a network file
//! system.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use graphrun_graph::Facts;

use crate::input::paths::{RESULTS, STATE};
use crate::recipe::Pools;

/// The shortest pause between polls. Files must also stay unchanged for this long before a run
/// starts, since an editor saves in several steps.
const TICK: Duration = Duration::from_millis(50);
/// The pause is at least this many times as long as a poll, so that a large project does not keep a
/// core busy.
const PAUSE_FACTOR: u32 = 20;

/// The workers and the watched files, which last from one run to the next.
#[derive(Default)]
pub struct Watcher {
    pub(super) pools: Pools,
    /// The files to poll, or `None` until a run has found its manifest.
    watched: Option<Facts>,
}

/// The facts about files other than the ones that graphrun writes.
fn users_files(facts: &Facts) -> Facts {
    facts.of_paths(|path| !path.starts_with(RESULTS) && !path.starts_with(STATE))
}

/// Does `work`, and calls `interrupt` if a file that it has looked at changes meanwhile.
pub(super) fn until_saved<T>(
    facts: &Facts,
    interrupt: impl FnOnce() + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|threads| {
        let _running = running;
        threads.spawn(move || {
            let mut pause = TICK;
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let start = Instant::now();
                if !users_files(facts).refresh().is_empty() {
                    return interrupt();
                }
                pause = pause_after(start);
            }
        });
        work()
    })
}

fn pause_after(poll: Instant) -> Duration {
    TICK.max(PAUSE_FACTOR * poll.elapsed()).min(100 * TICK)
}

impl Watcher {
    /// Remembers the files that a run looked at.
    pub(super) fn observe(&mut self, facts: &Facts) {
        self.watched = Some(users_files(facts));
    }

    pub fn has_files(&self) -> bool {
        self.watched.is_some()
    }

    /// Waits until files have changed, and returns their paths.
    pub fn wait(&mut self) -> Vec<PathBuf> {
        let (watched, mut changed, mut pause) =
            (self.watched.get_or_insert_default(), Vec::new(), TICK);
        loop {
            std::thread::sleep(pause);
            let (start, latest) = (Instant::now(), watched.refresh());
            pause = pause_after(start);
            if latest.is_empty() && !changed.is_empty() {
                changed.sort();
                changed.dedup();
                return changed;
            }
            changed.extend(latest);
        }
    }
}

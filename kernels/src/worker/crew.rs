//! The remote workers of a pool. One may wait in a queue for hours, so each starts in the
//! background, and work goes to whichever is free first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::{Condvar, Mutex};

use super::Worker;

/// After so many failures to start in a row, we make do with the workers that there are.
const MOST_FAILURES: usize = 3;
/// For so long a worker waits for the lease that it served last, whose program and data it holds.
/// It cannot wait for good: that lease may itself be waiting for work that needs a worker.
const LOYALTY: Duration = Duration::from_secs(1);

pub(super) struct Crew {
    most: usize,
    /// Each worker has a reference, from its start to its end.
    seats: Arc<()>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Each with the lease that it waits for, and since when.
    idle: Vec<(Worker, Option<(usize, Instant)>)>,
    starting: usize,
    waiting: usize,
    failures: usize,
    last_failure: String,
    warnings: Vec<String>,
}

impl Crew {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self {
            most,
            seats: Arc::new(()),
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    /// Takes in a worker, which waits a while for `lease` if there is one.
    pub fn put(&self, mut worker: Worker, lease: Option<usize>) {
        worker.seat.get_or_insert_with(|| Arc::clone(&self.seats));
        self.state.lock().idle.push((worker, lease.map(|lease| (lease, Instant::now()))));
        self.changed.notify_all();
    }

    /// Frees the worker that waits for a lease.
    pub fn release(&self, lease: usize) {
        for (_, claim) in &mut self.state.lock().idle {
            claim.take_if(|(owner, _)| *owner == lease);
        }
        self.changed.notify_all();
    }

    /// Waits for a worker, and has more started meanwhile.
    pub fn take(
        self: &Arc<Self>,
        lease: usize,
        start: impl Fn() -> Result<Worker> + Clone + Send + 'static,
    ) -> Result<Worker> {
        let mut state = self.state.lock();
        state.waiting += 1;
        let taken = loop {
            let claims = || state.idle.iter().map(|(_, claim)| *claim);
            let own = claims().position(|claim| claim.is_some_and(|(owner, _)| owner == lease));
            let free =
                claims().position(|claim| claim.is_none_or(|(_, since)| since.elapsed() > LOYALTY));
            if let Some(position) = own.or(free) {
                break Some(state.idle.remove(position).0);
            }
            let seated = Arc::strong_count(&self.seats) - 1;
            if state.failures >= MOST_FAILURES && seated == 0 {
                break None;
            }
            if state.failures < MOST_FAILURES
                && state.starting < state.waiting
                && seated < self.most
            {
                state.starting += 1;
                self.start_in_background(start.clone());
            }
            // Nothing signals that a loyalty has run out, or that a lost worker has left its seat.
            self.changed.wait_for(&mut state, LOYALTY / 10);
        };
        state.waiting -= 1;
        let Some(worker) = taken else {
            // Later work, as under `--watch`, gets its own tries.
            state.failures *= usize::from(state.waiting > 0);
            bail!("{}", state.last_failure);
        };
        Ok(worker)
    }

    fn start_in_background(
        self: &Arc<Self>,
        start: impl FnOnce() -> Result<Worker> + Send + 'static,
    ) {
        let (crew, seat) = (Arc::downgrade(self), Arc::clone(&self.seats));
        std::thread::spawn(move || {
            let started = start();
            let Some(crew) = crew.upgrade() else { return };
            let mut state = crew.state.lock();
            state.starting -= 1;
            match started {
                Ok(mut worker) => {
                    (worker.seat, state.failures) = (Some(seat), 0);
                    state.idle.push((worker, None));
                }
                Err(error) => {
                    state.failures += 1;
                    state.last_failure = format!("{error:#}");
                    state.warnings.push(format!("{error:#}"));
                }
            }
            crew.changed.notify_all();
        });
    }

    pub fn warn(&self, warning: String) {
        self.state.lock().warnings.push(warning);
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().warnings)
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.state.get_mut().idle.iter_mut().for_each(|(worker, _)| worker.dismiss());
    }
}

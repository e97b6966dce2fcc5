//! The remote workers of a pool. A remote worker may wait in a cluster's queue for hours, so each
//! one starts in the background, and work goes to whichever is free first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::{Condvar, Mutex};

use super::handle::Worker;

/// After this many failures to start in a row, the pool makes do with the workers that it has.
const MOST_FAILURES: usize = 3;
/// How long an idle worker stays reserved for the lease that it served last, whose program and data
/// it holds. The reservation must expire, because that lease may itself be waiting for work that
/// needs a worker.
const RESERVATION: Duration = Duration::from_secs(1);

pub(super) struct RemoteWorkers {
    most: usize,
    /// Every worker holds a reference from its start to its end, so the reference count tells how
    /// many there are.
    slots: Arc<()>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The idle workers. A reserved one has the number of its lease, and the time when the
    /// reservation began.
    idle: Vec<(Worker, Option<(usize, Instant)>)>,
    starting: usize,
    waiting: usize,
    failures: usize,
    last_failure: String,
    warnings: Vec<String>,
}

impl RemoteWorkers {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self {
            most,
            slots: Arc::new(()),
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    /// Adds an idle worker. If `lease` is given, the worker is reserved for that lease for a while.
    pub fn put(&self, mut worker: Worker, lease: Option<usize>) {
        worker.slot.get_or_insert_with(|| Arc::clone(&self.slots));
        self.state.lock().idle.push((worker, lease.map(|lease| (lease, Instant::now()))));
        self.changed.notify_all();
    }

    /// Ends the reservation of a lease's worker.
    pub fn release(&self, lease: usize) {
        for (_, reservation) in &mut self.state.lock().idle {
            reservation.take_if(|(owner, _)| *owner == lease);
        }
        self.changed.notify_all();
    }

    /// Waits for a worker to become free, and starts more workers in the meantime.
    pub fn take(
        self: &Arc<Self>,
        lease: usize,
        start: impl Fn() -> Result<Worker> + Clone + Send + 'static,
    ) -> Result<Worker> {
        let mut state = self.state.lock();
        state.waiting += 1;
        let taken = loop {
            let reservations = || state.idle.iter().map(|(_, reservation)| *reservation);
            let own = reservations()
                .position(|reservation| reservation.is_some_and(|(owner, _)| owner == lease));
            let free = reservations().position(|reservation| {
                reservation.is_none_or(|(_, since)| since.elapsed() > RESERVATION)
            });
            if let Some(position) = own.or(free) {
                break Some(state.idle.remove(position).0);
            }
            let running = Arc::strong_count(&self.slots) - 1;
            if state.failures >= MOST_FAILURES && running == 0 {
                break None;
            }
            if state.failures < MOST_FAILURES
                && state.starting < state.waiting
                && running < self.most
            {
                state.starting += 1;
                self.start_in_background(start.clone());
            }
            // This polls, because nothing signals that a reservation has expired or that a lost
            // worker has freed its slot.
            self.changed.wait_for(&mut state, RESERVATION / 10);
        };
        state.waiting -= 1;
        let Some(worker) = taken else {
            // When nobody else is waiting, the count is reset. Later work, as under `--watch`, then
            // tries to start workers again.
            state.failures *= usize::from(state.waiting > 0);
            bail!("{}", state.last_failure);
        };
        Ok(worker)
    }

    fn start_in_background(
        self: &Arc<Self>,
        start: impl FnOnce() -> Result<Worker> + Send + 'static,
    ) {
        let (workers, slot) = (Arc::downgrade(self), Arc::clone(&self.slots));
        std::thread::spawn(move || {
            let started = start();
            let Some(workers) = workers.upgrade() else { return };
            let mut state = workers.state.lock();
            state.starting -= 1;
            match started {
                Ok(mut worker) => {
                    (worker.slot, state.failures) = (Some(slot), 0);
                    state.idle.push((worker, None));
                }
                Err(error) => {
                    state.failures += 1;
                    state.last_failure = format!("{error:#}");
                    state.warnings.push(format!("{error:#}"));
                }
            }
            workers.changed.notify_all();
        });
    }

    pub fn warn(&self, warning: String) {
        self.state.lock().warnings.push(warning);
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().warnings)
    }
}

impl Drop for RemoteWorkers {
    fn drop(&mut self) {
        self.state.get_mut().idle.iter_mut().for_each(|(worker, _)| worker.close_input());
    }
}

//! Notices a launch or a compilation that takes too long. Only ending the process can stop either.
//!
//! The watchdog adds up its own ticks instead of reading the clock, so the time for which the
//! process was paused, as by `docker pause` or `scontrol suspend`, counts against no variant.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::backend::traits::HasStarted;
use crate::model::fault::{Fault, Status};
use crate::worker::protocol::Patience;

const COMPILE_SECONDS: f64 = 600.0;
const TICK: Duration = Duration::from_millis(25);
/// A longer gap than this between two ticks means that the process was paused.
const PAUSE: Duration = Duration::from_millis(200);

/// The time limit of the work that is under way.
struct Deadline {
    /// How long the work had run at the time `counted_to`, without pauses.
    spent: Duration,
    counted_to: Instant,
    /// The time limit of a launch, or `None` while the driver is compiling.
    seconds: Option<f64>,
    /// Set while the driver is still preparing the launch.
    unstarted: Option<HasStarted>,
}

struct State {
    deadline: Option<Deadline>,
    last_tick: Instant,
    /// When the last pause ended.
    resumed: Option<Instant>,
    /// When the worker is to give up, and how long it may compile, if its client is impatient.
    give_up_at: Option<Instant>,
    compile_seconds: Option<f64>,
}

pub(super) struct Watchdog(Arc<Mutex<State>>);

impl Watchdog {
    /// Starts the watchdog's thread. It calls `expire` when a limit has passed, and `expire` must
    /// end the process.
    pub fn start(expire: impl FnOnce(Fault) + Send + 'static) -> Self {
        let state = State {
            deadline: None,
            last_tick: Instant::now(),
            resumed: None,
            give_up_at: None,
            compile_seconds: None,
        };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::clone(&state);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(TICK);
                // The lock stays held, so that the work cannot finish and reply as well.
                let (mut state, now) = (shared.lock(), Instant::now());
                if now - std::mem::replace(&mut state.last_tick, now) > PAUSE {
                    state.resumed = Some(now);
                }
                if let Some(fault) = state.tick(now) {
                    return expire(fault);
                }
            }
        });
        Self(state)
    }

    pub fn set_patience(&self, Patience { seconds, compile_seconds }: Patience) {
        let mut state = self.0.lock();
        state.give_up_at = seconds.and_then(|seconds| {
            Instant::now().checked_add(Duration::try_from_secs_f64(seconds).ok()?)
        });
        state.compile_seconds = compile_seconds;
    }

    /// Whether the process has been paused at any time since `start`.
    pub fn was_paused_since(&self, start: Instant) -> bool {
        let state = self.0.lock();
        // Just after a pause, the watchdog's thread may not have ticked yet.
        state.resumed > Some(start) || state.last_tick.elapsed() > PAUSE
    }

    /// Watches work in which the driver may compile.
    pub fn compiling<T>(&self, work: impl FnOnce() -> T) -> T {
        self.during(None, None, work)
    }

    /// Watches the wait for a launch. Some drivers compile before they start a launch, and that
    /// time must not count: with `unstarted`, the clock starts only when the launch does.
    pub fn launching<T>(
        &self,
        seconds: f64,
        unstarted: Option<HasStarted>,
        work: impl FnOnce() -> T,
    ) -> T {
        self.during(Some(seconds), unstarted, work)
    }

    fn during<T>(
        &self,
        seconds: Option<f64>,
        unstarted: Option<HasStarted>,
        work: impl FnOnce() -> T,
    ) -> T {
        let (spent, counted_to) = (Duration::ZERO, Instant::now());
        self.0.lock().deadline = Some(Deadline { spent, counted_to, seconds, unstarted });
        let result = work();
        self.0.lock().deadline = None;
        result
    }
}

impl State {
    /// The end of the client's patience says nothing about the variant, so its status is `Skipped`.
    fn tick(&mut self, now: Instant) -> Option<Fault> {
        let deadline = self.deadline.as_mut()?;
        let overdue = deadline.tick(now);
        let is_compiling = deadline.seconds.is_none() || deadline.unstarted.is_some();
        let is_slow = is_compiling
            && self.compile_seconds.is_some_and(|most| deadline.spent.as_secs_f64() > most);
        let is_late = self.give_up_at.is_some_and(|time| now > time);
        overdue.or((is_slow || is_late).then(|| Fault::new(Status::Skipped, String::new())))
    }
}

impl Deadline {
    /// Counts the time since the last tick. Returns a fault if the work is now overdue.
    fn tick(&mut self, now: Instant) -> Option<Fault> {
        let gap = now - std::mem::replace(&mut self.counted_to, now);
        self.spent += if gap > PAUSE { TICK } else { gap };
        if self.unstarted.take_if(|has_started| has_started()).is_some() {
            self.spent = Duration::ZERO;
        }
        let spent = self.spent.as_secs_f64();
        let log = match self.seconds.filter(|_| self.unstarted.is_none()) {
            Some(seconds) if spent > seconds => {
                format!(
                    "a launch ran for more than {seconds} s; raise `timeout` if it needs longer"
                )
            }
            None if spent > COMPILE_SECONDS => {
                format!("the compiler ran for more than {COMPILE_SECONDS} s")
            }
            _ => return None,
        };
        Some(Fault::new(Status::Timeout, log))
    }
}

//! Notices a launch or a compilation that takes too long. Only ending the process can stop either.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::backend::traits::HasStarted;
use crate::model::fault::{Fault, Status};

const COMPILE_SECONDS: f64 = 600.0;
const TICK: Duration = Duration::from_millis(25);

/// The time limit of the work that is under way.
struct Deadline {
    since: Instant,
    /// The time limit of a launch, or `None` while the driver is compiling.
    seconds: Option<f64>,
    /// Set while the driver is still preparing the launch.
    unstarted: Option<HasStarted>,
}

pub(super) struct Watchdog(Arc<Mutex<Option<Deadline>>>);

impl Watchdog {
    /// Starts the watchdog's thread. It calls `expire` when a limit has passed, and `expire` must
    /// end the process.
    pub fn start(expire: impl FnOnce(Fault) + Send + 'static) -> Self {
        let deadline = Arc::new(Mutex::new(None::<Deadline>));
        let shared = Arc::clone(&deadline);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(TICK);
                // The lock stays held, so that the work cannot finish and reply as well.
                let mut deadline = shared.lock();
                if let Some(fault) = deadline.as_mut().and_then(Deadline::overdue) {
                    return expire(fault);
                }
            }
        });
        Self(deadline)
    }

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
        *self.0.lock() = Some(Deadline { since: Instant::now(), seconds, unstarted });
        let result = work();
        *self.0.lock() = None;
        result
    }
}

impl Deadline {
    fn overdue(&mut self) -> Option<Fault> {
        if self.unstarted.take_if(|has_started| has_started()).is_some() {
            self.since = Instant::now();
        }
        let elapsed = self.since.elapsed().as_secs_f64();
        match self.seconds.filter(|_| self.unstarted.is_none()) {
            Some(seconds) => (elapsed > seconds).then(|| overran(seconds)),
            None => (elapsed > COMPILE_SECONDS).then(|| {
                Fault::new(
                    Status::Timeout,
                    format!("the compiler ran for more than {COMPILE_SECONDS} s"),
                )
            }),
        }
    }
}

fn overran(seconds: f64) -> Fault {
    Fault::new(
        Status::Timeout,
        format!("a launch ran for more than {seconds} s; raise `timeout` if it needs longer"),
    )
}

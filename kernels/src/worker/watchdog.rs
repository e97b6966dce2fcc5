//! Notices a launch or a compilation that takes too long. Only ending the process can stop either.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opencl3::event::{CL_RUNNING, Event};
use parking_lot::Mutex;

use crate::{Fault, Status};

const COMPILE_SECONDS: f64 = 600.0;
const TICK: Duration = Duration::from_millis(25);

struct Watch {
    since: Instant,
    /// The limit of a launch; `None` while compiling.
    seconds: Option<f64>,
    /// A launch that has not started yet.
    unstarted: Option<Arc<Event>>,
}

pub(super) struct Watchdog(Arc<Mutex<Option<Watch>>>);

impl Watchdog {
    /// `expire` must end the process.
    pub fn start(expire: impl FnOnce(Fault) + Send + 'static) -> Self {
        let watch = Arc::new(Mutex::new(None::<Watch>));
        let shared = Arc::clone(&watch);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(TICK);
                // The lock stays held, so that the work cannot finish and reply as well.
                let mut watch = shared.lock();
                if let Some(fault) = watch.as_mut().and_then(Watch::overdue) {
                    return expire(fault);
                }
            }
        });
        Self(watch)
    }

    pub fn compiling<T>(&self, work: impl FnOnce() -> T) -> T {
        self.during(None, None, work)
    }

    /// Watches the wait for a launch. PoCL compiles before it starts one, which must not count:
    /// give the event as `unstarted`, and the clock starts when it does.
    pub fn launching<T>(
        &self,
        seconds: f64,
        unstarted: Option<Arc<Event>>,
        work: impl FnOnce() -> T,
    ) -> T {
        self.during(Some(seconds), unstarted, work)
    }

    fn during<T>(
        &self,
        seconds: Option<f64>,
        unstarted: Option<Arc<Event>>,
        work: impl FnOnce() -> T,
    ) -> T {
        *self.0.lock() = Some(Watch { since: Instant::now(), seconds, unstarted });
        let result = work();
        *self.0.lock() = None;
        result
    }
}

impl Watch {
    fn overdue(&mut self) -> Option<Fault> {
        let started = |event: &mut Arc<Event>| {
            event.command_execution_status().map_or(true, |status| status.0 <= CL_RUNNING)
        };
        if self.unstarted.take_if(started).is_some() {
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

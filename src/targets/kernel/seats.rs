//! Lets only a few variants use the device at once, while all the others compile.

use parking_lot::{Condvar, Mutex};

pub struct Seats {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Seats {
    pub fn new(count: usize) -> Self {
        Self { free: Mutex::new(count), freed: Condvar::new() }
    }

    /// Waits for a seat, and does `work` in it.
    pub fn take<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        drop(free);
        let result = work();
        *self.free.lock() += 1;
        self.freed.notify_one();
        result
    }
}

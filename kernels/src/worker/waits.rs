//! Tells the user when a run is waiting for a timing lock that another run holds.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, getpid};

/// How often a waiting thread looks at who holds the lock.
const POLL: Duration = Duration::from_millis(500);
/// All of a run's workers wait together, so further notices are dropped for this long.
const QUIET_PERIOD: Duration = Duration::from_secs(60);

struct Reporter {
    /// The process that started this run's workers.
    scheduler: Option<Pid>,
    show: Box<dyn Fn(&str) + Send>,
    last_notice: Option<Instant>,
}

static REPORTER: Mutex<Option<Reporter>> = Mutex::new(None);

/// Sets how this process shows the notice that it, or one of its workers, waits for a timing lock.
pub fn report_waits(show: impl Fn(&str) + Send + 'static) {
    report_waits_of(Some(getpid()), show);
}

/// Like [`report_waits`], in a worker of the process `scheduler`.
pub(super) fn report_waits_of(scheduler: Option<Pid>, show: impl Fn(&str) + Send + 'static) {
    *REPORTER.lock() = Some(Reporter { scheduler, show: Box::new(show), last_notice: None });
}

/// Shows a notice, unless one was shown a short while ago.
pub(super) fn report(notice: &str) {
    if let Some(reporter) = &mut *REPORTER.lock()
        && reporter.last_notice.is_none_or(|last| last.elapsed() > QUIET_PERIOD)
    {
        reporter.last_notice = Some(Instant::now());
        (reporter.show)(notice);
    }
}

/// Calls `wait`, and reports it if that takes long because another run holds `lock`. A run's own
/// workers wait for each other all the time, which is no news.
pub(super) fn reporting<T>(lock: &File, wait: impl FnOnce() -> T) -> T {
    let scheduler = REPORTER.lock().as_ref().and_then(|reporter| reporter.scheduler);
    let scheduler = Pid::as_raw(scheduler);
    let is_ours = move |pid: i32| pid == scheduler || parent_of(pid) == Some(scheduler);
    let (done, waiting) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            // One look is not enough, since it may fall between two holders.
            let mut looks = 0;
            while looks < 2 && waiting.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                let holders = holders_of(lock);
                let other = holders.iter().find(|pid| !is_ours(**pid));
                looks = if other.is_some() || holders.is_empty() { looks + 1 } else { 0 };
                if looks == 2 {
                    let who =
                        other.map_or("another process".into(), |pid| format!("process {pid}"));
                    report(&format!("waiting for the device's timing lock, which {who} holds"));
                }
            }
        });
        let result = wait();
        drop(done);
        result
    })
}

/// The processes that hold a lock on a file. Those of other containers are not listed.
fn holders_of(file: &File) -> Vec<i32> {
    let inode = format!(":{}", file.metadata().map_or(0, |metadata| metadata.ino()));
    // A holder's line reads "1: FLOCK ADVISORY WRITE 4321 fe:00:5390651 0 EOF".
    let holder = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        [_, "FLOCK", _, _, pid, place, ..] if place.ends_with(&inode) => pid.parse().ok(),
        _ => None,
    };
    fs::read_to_string("/proc/locks").unwrap_or_default().lines().filter_map(holder).collect()
}

fn parent_of(pid: i32) -> Option<i32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

//! Repeats a transfer that failed for a reason that may pass.

use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};

/// How long a server may be silent.
pub const TIMEOUT: Duration = Duration::from_secs(20);
const ATTEMPTS: u32 = 5;
/// A silent server gets fewer attempts, since each one takes so long.
const TIMEOUT_ATTEMPTS: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// Why one attempt failed.
pub enum Failure {
    /// Another attempt would fail in the same way.
    Permanent(anyhow::Error),
    /// Another attempt may succeed; the server may have said when.
    Temporary(anyhow::Error, Option<Duration>),
    Timeout,
}

/// Repeats `attempt` after a temporary failure, with growing pauses.
pub fn with_retries<T>(attempt: impl Fn() -> Result<T, Failure>) -> Result<T> {
    let mut attempts = 1;
    loop {
        let (error, allowed, asked) = match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure::Permanent(error)) => return Err(error),
            Err(Failure::Temporary(error, asked)) => (error, ATTEMPTS, asked),
            Err(Failure::Timeout) => {
                (anyhow!("the server was silent for {TIMEOUT:?}"), TIMEOUT_ATTEMPTS, None)
            }
        };
        if attempts >= allowed {
            return Err(error.context(format!("gave up after {attempts} attempts")));
        }
        thread::sleep(asked.unwrap_or(FIRST_PAUSE * (1 << (attempts - 1))).min(TIMEOUT));
        attempts += 1;
    }
}

//! Repeats a transfer that failed for a reason that may pass.

use std::ops::RangeInclusive;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use backon::{BlockingRetryable, ExponentialBuilder};

/// Why one attempt failed, and whether another is worth making.
pub struct Failure {
    error: anyhow::Error,
    /// How many attempts may be made in all.
    attempts: u32,
    pause: Option<Duration>,
}

impl Failure {
    /// Another attempt would fail in the same way.
    pub fn permanent(error: impl Into<anyhow::Error>) -> Self {
        Self::temporary(error, 1)
    }

    /// Another attempt may succeed, and up to `attempts` are made in all.
    pub fn temporary(error: impl Into<anyhow::Error>, attempts: u32) -> Self {
        Self { error: error.into(), attempts, pause: None }
    }

    /// Sets the pause before the next attempt, if the server has asked for one.
    #[must_use]
    pub fn after(self, pause: Option<Duration>) -> Self {
        Self { pause, ..self }
    }
}

/// Repeats `attempt` after a temporary failure. The pause begins at the start of `pauses` and
/// doubles, but never passes their end.
pub fn with_retries<T>(
    pauses: RangeInclusive<Duration>,
    attempt: impl Fn() -> Result<T, Failure>,
) -> Result<T> {
    let (first, longest) = pauses.into_inner();
    let backoff = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
    let mut made = 0;
    let outcome = (attempt.retry(backoff.without_max_times()))
        .when(|failure| {
            made += 1;
            made < failure.attempts
        })
        // A server that asks for a longer pause than the planned one gets the rest here.
        .notify(|failure, planned| {
            thread::sleep(failure.pause.unwrap_or_default().min(longest).saturating_sub(planned));
        })
        .call();
    outcome.map_err(|Failure { error, attempts, .. }| match attempts {
        1 => error,
        _ => error.context(format!("gave up after {made} attempts")),
    })
}

//! Repeats a transfer that failed for a reason that may pass.

use std::ops::RangeInclusive;
use std::thread;
use std::time::Duration;

use anyhow::Result;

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
    let mut made = 1;
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure { error, attempts: 1, .. }) => return Err(error),
            Err(Failure { error, attempts, .. }) if made >= attempts => {
                return Err(error.context(format!("gave up after {made} attempts")));
            }
            Err(Failure { pause, .. }) => {
                let doubled = *pauses.start() * (1 << (made - 1));
                thread::sleep(pause.unwrap_or(doubled).min(*pauses.end()));
            }
        }
        made += 1;
    }
}

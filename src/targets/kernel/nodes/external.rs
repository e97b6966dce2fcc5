//! The time limits of the compilers that are run as commands.

use std::time::Instant;

use anyhow::Result;
use graphrun_kernels::worker::{GivenUp, Lease};
use graphrun_kernels::{Compilation, Fault, Status};

const MOST_SECONDS: f64 = 600.0;

#[derive(Clone, Copy)]
pub struct CompileLimit {
    pub seconds: f64,
    /// Whether the end of a budget has set the limit, so that passing it says nothing about the variant.
    is_budgets: bool,
}

impl CompileLimit {
    pub fn of(lease: &Lease) -> Self {
        let own = lease.compile_seconds.unwrap_or(MOST_SECONDS).min(MOST_SECONDS);
        let left =
            lease.deadline.map(|end| end.saturating_duration_since(Instant::now()).as_secs_f64());
        let left = left.filter(|left| *left < own);
        Self { seconds: left.unwrap_or(own), is_budgets: left.is_some() }
    }

    /// The outcome of a compiler that has passed the limit.
    pub fn passed(self) -> Result<Compilation> {
        let Self { seconds, is_budgets: false } = self else { return Err(GivenUp.into()) };
        let log = format!(
            "the compiler ran for more than {seconds} s; raise `compile_timeout` if it needs longer"
        );
        Ok(Compilation(Err(Fault::new(Status::Timeout, log))))
    }
}

//! Says in words how a trial failed.

use graphrun_kernels::Status;

use super::Trial;
use super::text::{LOG_LINES, excerpt};
use crate::input::describe;

impl Trial {
    /// Names the variant, says what went wrong, and quotes the beginning of its log.
    pub fn describe_failure(&self) -> String {
        let what = match self.status {
            Status::Ok => "ran",
            Status::Compile => "does not compile",
            Status::Launch => "cannot be launched",
            Status::Crash => "crashed",
            Status::Timeout => "ran out of time",
            Status::Bounds => "wrote out of bounds",
            Status::Wrong => "gave a wrong answer",
            Status::Skipped => "was skipped",
        };
        let who = match (self.params.is_empty(), &self.sweep) {
            (true, _) => "the kernel".into(),
            (false, None) => describe(&self.params),
            (false, Some(sweep)) => {
                format!("{} on {} in {sweep}", describe(&self.params), describe(&self.problem))
            }
        };
        let printed = if self.printed.is_empty() {
            String::new()
        } else {
            format!("\nit printed:\n{}", excerpt("  ", &self.printed, LOG_LINES))
        };
        format!("{who} {what} ({}):\n{}{printed}", self.status, excerpt("  ", &self.log, LOG_LINES))
    }
}

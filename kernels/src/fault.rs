//! What can go wrong with a variant through its own fault.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a trial ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It ran, and passed any checks.
    Ok,
    /// The compiler refused it.
    Compile,
    /// The launch was refused, or could not be timed.
    Launch,
    /// It took its process or the device down.
    Crash,
    /// A launch outlasted the time limit.
    Timeout,
    /// It wrote outside a buffer.
    Bounds,
    /// Its answer failed a check.
    Wrong,
    /// It does not fit the device or the problem.
    Skipped,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A variant's own failure, as opposed to one of the environment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    /// Its class; never [`Status::Ok`].
    pub status: Status,
    /// What happened.
    pub log: String,
}

impl Fault {
    /// A fault of this class.
    pub fn new(status: Status, log: impl Into<String>) -> Self {
        Self { status, log: log.into() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.log)
    }
}

/// Why a piece of work on a device gave no result.
#[derive(Debug)]
pub enum Trouble {
    /// The variant is to blame.
    Variant(Fault),
    /// The worker died in a way that the variant may have caused.
    Crashed(String),
    /// The worker was taken away.
    Lost(String),
    /// Something else is wrong, and nothing about the variant has been learnt.
    Environment(anyhow::Error),
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Self {
        Self::Variant(fault)
    }
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Environment(error)
    }
}

impl From<Trouble> for anyhow::Error {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Variant(Fault { log, .. }) | Trouble::Crashed(log) | Trouble::Lost(log) => {
                Self::msg(log)
            }
            Trouble::Environment(error) => error,
        }
    }
}

//! What can go wrong on a device, and whether the variant is to blame.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a trial ended.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The variant ran, and passed its checks if it has any.
    #[default]
    Ok,
    /// The compiler refused the variant.
    Compile,
    /// The launch was refused, or could not be timed.
    Launch,
    /// The variant crashed its process or the device.
    Crash,
    /// A launch outlasted the time limit.
    Timeout,
    /// The variant wrote outside a buffer.
    Bounds,
    /// The variant's answer failed a check.
    Wrong,
    /// The variant does not fit the device or the problem.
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
    /// The kind of failure. It is never [`Status::Ok`].
    pub status: Status,
    /// What happened, in words for the user.
    pub log: String,
}

impl Fault {
    /// A fault with this status.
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
pub enum DeviceError {
    /// The variant is to blame.
    Variant(Fault),
    /// The worker died in a way that the variant may have caused.
    Crashed(String),
    /// The worker was killed from outside, or the connection to it broke.
    Lost(String),
    /// Something else is wrong, and nothing about the variant has been learnt.
    Environment(anyhow::Error),
}

/// An error of the environment: the machine's device or compiler is not the one that was listed
/// before. The text says what differs.
#[derive(Debug)]
pub(crate) struct DeviceChanged(pub String);

impl fmt::Display for DeviceChanged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; delete the folder .graphrun, so that the devices are listed again", self.0)
    }
}

impl std::error::Error for DeviceChanged {}

impl From<Fault> for DeviceError {
    fn from(fault: Fault) -> Self {
        Self::Variant(fault)
    }
}

impl From<anyhow::Error> for DeviceError {
    fn from(error: anyhow::Error) -> Self {
        Self::Environment(error)
    }
}

impl From<DeviceError> for anyhow::Error {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::Variant(Fault { log, .. })
            | DeviceError::Crashed(log)
            | DeviceError::Lost(log) => Self::msg(log),
            DeviceError::Environment(error) => error,
        }
    }
}

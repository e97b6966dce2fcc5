//! The options that steer the tuning of a kernel.

use graphrun_tune::Strategy;
use serde::{Deserialize, Serialize};

use crate::input::budget::Budget;

/// Each option that is given overrides the target's own setting.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SearchOptions {
    pub budget: Option<Budget>,
    pub strategy: Option<Strategy>,
    pub seed: Option<u64>,
    /// Whether the search learns from the target's earlier sweeps.
    pub warm_start: bool,
    /// Whether to try only the last winner and its ties.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub quick: bool,
    /// Whether to overwrite the device's cache before every timed launch.
    pub flush_cache: bool,
    /// Whether to publish the winners without auditing them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_audit: bool,
}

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
}

impl SearchOptions {
    /// Names the first option that was given, for the error of a target that cannot be tuned.
    pub fn first_given(&self) -> Option<&'static str> {
        let options = [
            ("--budget", self.budget.is_some()),
            ("--strategy", self.strategy.is_some()),
            ("--seed", self.seed.is_some()),
            ("--warm-start", self.warm_start),
            ("--quick", self.quick),
            ("--flush-cache", self.flush_cache),
        ];
        options.into_iter().find_map(|(name, given)| given.then_some(name))
    }
}

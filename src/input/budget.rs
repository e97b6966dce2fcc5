//! The budget of a search, as `--budget` and `tune.budget` give it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How long a search may go on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Budget {
    Evaluations(u64),
    Seconds(f64),
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let budget = match text.strip_suffix('s') {
            Some(seconds) => seconds
                .parse()
                .ok()
                .filter(|seconds: &f64| *seconds > 0.0 && seconds.is_finite())
                .map(Self::Seconds),
            None => text.parse().ok().filter(|count| *count > 0).map(Self::Evaluations),
        };
        budget.ok_or(
            "a budget is a positive number of evaluations, such as 100, or of seconds, such as 90s",
        )
    }
}

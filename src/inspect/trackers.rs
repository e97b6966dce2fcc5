//! Winners' times in the formats of services that track benchmarks.

use serde_json::{Value, json};

use crate::input::{describe, problem_name};
use crate::results::{Best, Results, VariantTiming, figure};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Tracker {
    /// Bencher Metric Format, for `bencher run --adapter json`
    Bencher,
    /// The format of the tool `customSmallerIsBetter`
    GithubActionBenchmark,
}

impl Tracker {
    pub fn render(self, targets: &[Results]) -> Value {
        let winners = targets.iter().flat_map(|Results { target, best, .. }| {
            best.iter().map(move |Best { sweep, problem, winner, .. }| {
                (
                    format!("{target} {}", problem_name(sweep.as_deref(), problem))
                        .trim()
                        .to_owned(),
                    winner,
                )
            })
        });
        match self {
            Self::Bencher => {
                let latency = |winner: &VariantTiming| {
                    let [value, low, high] =
                        [winner.time_ms, winner.interval_ms[0], winner.interval_ms[1]]
                            .map(|ms| ms * 1e6);
                    json!({ "latency": { "value": value, "lower_value": low, "upper_value": high } })
                };
                winners.map(|(name, winner)| (name, latency(winner))).collect()
            }
            Self::GithubActionBenchmark => {
                let entry = |(
                    name,
                    VariantTiming { params, time_ms, interval_ms: [low, high], .. },
                ): (String, &_)| {
                    let range = format!("± {}", figure((high - low) / 2.0));
                    json!({ "name": name, "unit": "ms", "value": time_ms, "range": range, "extra": describe(params) })
                };
                winners.map(entry).collect()
            }
        }
    }
}

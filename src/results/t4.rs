//! A target's trials in T4, the format in which autotuners exchange results.

use graphrun_kernels::{Status, TIME_MS};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::results::{Results, Trial};

pub const FILE: &str = "results.t4.json";
/// What other tuners call the time.
const T4_TIME: &str = "time";

/// Formats the results as a T4 file, with a line for each trial.
pub fn render(results: &Results) -> Vec<u8> {
    let metadata = json!({
        "timeunit": "milliseconds",
        "autotuner": "graphrun",
        "autotuner_version": env!("CARGO_PKG_VERSION"),
        "compute_api": "OpenCL",
        "device": results.device.name,
        "platform": results.device.platform,
        "checked": results.checked,
    });
    let objective =
        if results.objective.name == TIME_MS { T4_TIME } else { &results.objective.name };
    let rows: Vec<_> =
        results.trials.iter().map(|trial| row(trial, objective).to_string()).collect();
    format!(
        "{{\"schema_version\":\"1.0.0\",\n\"metadata\":{metadata},\n\"results\":[\n{}\n]}}\n",
        rows.join(",\n")
    )
    .into()
}

fn row(trial: &Trial, objective: &str) -> Value {
    let time = trial.time_ms.map(|time| json!({"name": T4_TIME, "value": time, "unit": "ms"}));
    let metrics =
        trial.metrics.iter().map(|(name, value)| json!({"name": name, "value": value, "unit": ""}));
    let mut row = json!({
        "configuration": trial.params,
        "invalidity": Invalidity::from(trial.status),
        "correctness": u8::from(trial.status == Status::Ok),
        "times": {"runtimes": trial.samples_ms},
        "measurements": time.into_iter().chain(metrics).collect::<Vec<_>>(),
        "objectives": [objective],
        "status": trial.status,
        "problem": trial.problem,
    });
    if let Some(sweep) = &trial.sweep {
        row["sweep"] = sweep.as_str().into();
    }
    row
}

/// How an evaluation ended.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Invalidity {
    Correct,
    Compile,
    Runtime,
    Timeout,
    /// The answer was wrong.
    Correctness,
    Constraints,
}

impl From<Status> for Invalidity {
    fn from(status: Status) -> Self {
        match status {
            Status::Ok => Self::Correct,
            Status::Compile => Self::Compile,
            Status::Launch | Status::Crash | Status::Bounds => Self::Runtime,
            Status::Timeout => Self::Timeout,
            Status::Wrong => Self::Correctness,
            Status::Skipped => Self::Constraints,
        }
    }
}

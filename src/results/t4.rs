//! A target's trials in T4, the format in which autotuners exchange results.
//!
//! KTT's loader needs more keys than the schema does, and knows fewer kinds of failure. The file
//! satisfies both.

use graphrun_kernels::{Language, Status, TIME_MS};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::results::{Results, Trial};

pub const FILE: &str = "results.t4.json";
/// What other tuners call the time.
const T4_TIME: &str = "time";
/// Stands for every date, because results must not depend on when they were made.
const TIMESTAMP: &str = "1970-01-01 00:00:00.000000+00:00";

/// Formats the results as a T4 file, with a line for each trial.
pub fn render(results: &Results, language: Language) -> Vec<u8> {
    let metadata = json!({
        "timeunit": "milliseconds",
        "autotuner": "graphrun",
        "autotuner_version": env!("CARGO_PKG_VERSION"),
        "timestamp": TIMESTAMP,
        "compute_api": language.to_string(),
        "device": results.device.name,
        "platform": results.device.platform,
        "checked": results.checked,
    });
    let objective = measurement_name(&results.objective.name);
    let rows: Vec<_> =
        results.trials.iter().map(|trial| row(trial, objective).to_string()).collect();
    format!(
        "{{\"schema_version\":\"1.0.0\",\n\"metadata\":{metadata},\n\"results\":[\n{}\n]}}\n",
        rows.join(",\n")
    )
    .into()
}

/// T4's name for the time or for a metric. A metric of the user's must not pass for the time.
fn measurement_name(name: &str) -> &str {
    match name {
        TIME_MS => T4_TIME,
        T4_TIME => "metrics.time",
        _ => name,
    }
}

fn row(trial: &Trial, objective: &str) -> Value {
    let time = trial.time_ms.map(|time| json!({"name": T4_TIME, "value": time, "unit": "ms"}));
    let metrics = trial.metrics.iter().map(|(name, value)| {
        json!({"name": measurement_name(name), "value": value, "unit": "", "type": "Double"})
    });
    // KTT reads a first runtime even from a trial that failed.
    let runtimes = if trial.samples_ms.is_empty() { &[0.0] } else { &trial.samples_ms[..] };
    let compile_ms = trial.compile_ms.unwrap_or(0.0);
    let mut row = json!({
        "timestamp": TIMESTAMP,
        "configuration": trial.params,
        "invalidity": Invalidity::from(trial.status),
        "correctness": u8::from(trial.status == Status::Ok),
        // The schema and Kernel Tuner name the compile time differently. The last three times are
        // not measured, but KTT needs them.
        "times": {
            "runtimes": runtimes,
            "compilation_time": compile_ms,
            "compilation": compile_ms,
            "framework": 0,
            "search_algorithm": 0,
            "validation": 0,
        },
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
    /// KTT refuses a file with `timeout` or `constraints`, and writes `runtime` in such cases itself.
    fn from(status: Status) -> Self {
        match status {
            Status::Ok => Self::Correct,
            Status::Compile => Self::Compile,
            Status::Wrong => Self::Correctness,
            Status::Launch | Status::Crash | Status::Bounds | Status::Timeout | Status::Skipped => {
                Self::Runtime
            }
        }
    }
}

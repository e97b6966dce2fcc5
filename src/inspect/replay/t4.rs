//! T4 results, as Kernel Tuner, KTT and graphrun write them.

use anyhow::{Context, Result, bail};
use indexmap::IndexSet;
use serde::Deserialize;

use super::evaluations::{Evaluations, is_success};
use super::problems;
use crate::input::{Document, Values, problem_name};
use crate::results::t4::Invalidity;

#[derive(Deserialize)]
struct T4File {
    #[serde(default)]
    metadata: T4Metadata,
    results: Vec<T4Row>,
}

#[derive(Default, Deserialize)]
struct T4Metadata {
    timeunit: Option<String>,
}

#[derive(Deserialize)]
struct T4Row {
    configuration: Values,
    invalidity: Invalidity,
    #[serde(default)]
    correctness: serde_json::Value,
    #[serde(default)]
    times: T4Times,
    #[serde(default)]
    measurements: Vec<T4Measurement>,
    /// Only graphrun writes `sweep` and `problem`.
    #[serde(default)]
    sweep: String,
    #[serde(default)]
    problem: Values,
    /// Only graphrun writes this key, which tells a skipped variant from one that failed to run.
    #[serde(default)]
    status: serde_json::Value,
}

#[derive(Default, Deserialize)]
struct T4Times {
    #[serde(default)]
    runtimes: Vec<serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct T4Measurement {
    name: String,
    value: serde_json::Value,
    unit: Option<String>,
}

impl T4Row {
    fn problem(&self) -> String {
        problem_name(Some(&self.sweep), &self.problem)
    }

    /// Returns the measurement named `time`, or else the mean of the samples, in milliseconds.
    fn time_ms(&self, file_unit: &str) -> Result<Option<f64>> {
        let is_right = self.correctness != 0.0 && self.status.as_str().is_none_or(is_success);
        if self.invalidity != Invalidity::Correct || !is_right {
            return Ok(None);
        }
        let is_time = |each: &&T4Measurement| each.name.eq_ignore_ascii_case("time");
        let measured = self.measurements.iter().find(is_time);
        let (values, unit) = match measured {
            Some(T4Measurement { value, unit, .. }) => (
                value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice),
                unit.as_deref(),
            ),
            None => (&self.times.runtimes[..], None),
        };
        let scale = milliseconds_in(unit.filter(|unit| !unit.is_empty()).unwrap_or(file_unit))?;
        let number =
            |value: &serde_json::Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
        let sum: Option<f64> = values.iter().map(number).sum();
        Ok(sum.filter(|_| !values.is_empty()).map(|sum| sum / values.len() as f64 * scale))
    }
}

fn milliseconds_in(unit: &str) -> Result<f64> {
    Ok(match unit.to_lowercase().as_str() {
        "ns" | "nanoseconds" => 1e-6,
        "us" | "µs" | "microseconds" => 1e-3,
        // Some published recordings misspell the unit as "miliseconds".
        "ms" | "milliseconds" | "miliseconds" => 1.0,
        "s" | "seconds" => 1e3,
        _ => bail!(
            "`{unit}` is no unit of time; expected nanoseconds, microseconds, milliseconds or seconds"
        ),
    })
}

pub(super) fn read(document: &Document, problem: Option<usize>) -> Result<Evaluations> {
    let T4File { metadata, results } = document.parse_json()?;
    let path = document.path.display();
    let problems: IndexSet<_> = results.iter().map(T4Row::problem).collect();
    let chosen = problems::choose(&problems, problem, &document.path)?;
    let wanted: Vec<_> =
        results.iter().zip(1..).filter(|(row, _)| Some(&row.problem()) == chosen).collect();
    let names: IndexSet<_> = wanted.iter().flat_map(|(row, _)| row.configuration.keys()).collect();
    let evaluation = |row: &T4Row| -> Result<_> {
        let value = |&name: &&String| {
            let lacking = || format!("its configuration lacks `{name}`, which others have");
            row.configuration.get(name).cloned().with_context(lacking)
        };
        Ok((
            names.iter().map(value).collect::<Result<_>>()?,
            row.time_ms(metadata.timeunit.as_deref().unwrap_or("ms"))?,
        ))
    };
    // Other tuners do not list the variants that their constraints exclude, so such a variant must
    // not count as an evaluation here either.
    let evaluated = wanted
        .iter()
        .filter(|(row, _)| row.invalidity != Invalidity::Constraints && row.status != "skipped");
    let rows = evaluated.map(|(row, number)| {
        evaluation(row).with_context(|| format!("cannot read result {number} of {path}"))
    });
    Ok(Evaluations {
        rows: rows.collect::<Result<_>>()?,
        names: names.into_iter().cloned().collect(),
    })
}

//! `results.csv`: a row for each trial.

use std::collections::HashSet;

use anyhow::Result;
use graphrun_kernels::TIME_MS;
use graphrun_tune::Value;
use indexmap::IndexSet;

use crate::results::{PARAM_PREFIX, Results};

/// Writes the table. `winners` are the winners' positions among the trials.
pub fn table(results: &Results, winners: impl Iterator<Item = usize>) -> Result<Vec<u8>> {
    let (trials, winners) = (&results.trials, HashSet::<_>::from_iter(winners));
    let swept = trials.iter().any(|trial| trial.sweep.is_some());
    let problem: IndexSet<_> = trials.iter().flat_map(|trial| trial.problem.keys()).collect();
    let params: IndexSet<_> = trials.iter().flat_map(|trial| trial.params.keys()).collect();
    let metrics: IndexSet<_> = trials.iter().flat_map(|trial| trial.metrics.keys()).collect();

    let mut table = ::csv::Writer::from_writer(Vec::new());
    let mut taken = HashSet::from(["status", TIME_MS, "winner"].map(String::from));
    taken.extend(swept.then(|| "sweep".into()));
    let param_columns = column_names(PARAM_PREFIX, &params, &mut taken);
    let mut header = Vec::from_iter(swept.then(|| "sweep".to_owned()));
    header.extend(column_names("problem.", &problem, &mut taken));
    header.extend(param_columns);
    header.extend(["status".into(), TIME_MS.into()]);
    header.extend(column_names("metrics.", &metrics, &mut taken));
    header.push("winner".into());
    table.write_record(header.iter().map(|name| escape_formula(name)))?;
    let number = |number: Option<&f64>| number.map(f64::to_string).unwrap_or_default();
    for (position, trial) in trials.iter().enumerate() {
        let mut row = Vec::from_iter(
            swept.then(|| escape_formula(trial.sweep.as_deref().unwrap_or_default())),
        );
        row.extend(problem.iter().map(|name| cell(trial.problem.get(*name))));
        row.extend(params.iter().map(|name| cell(trial.params.get(*name))));
        row.extend([trial.status.to_string(), number(trial.time_ms.as_ref())]);
        row.extend(metrics.iter().map(|name| number(trial.metrics.get(*name))));
        row.push(winners.contains(&position).to_string());
        table.write_record(row)?;
    }
    Ok(table.into_inner()?)
}

/// Names a column for each of the user's names. A name that is taken gets the prefix.
fn column_names(
    prefix: &str,
    names: &IndexSet<&String>,
    taken: &mut HashSet<String>,
) -> Vec<String> {
    let free_name = |name: &&String| {
        let mut column = name.to_string();
        while !taken.insert(column.clone()) {
            column.insert_str(0, prefix);
        }
        column
    };
    names.iter().map(free_name).collect()
}

pub fn cell(value: Option<&Value>) -> String {
    match value {
        Some(Value::Str(text)) => escape_formula(text),
        value => value.map(Value::to_string).unwrap_or_default(),
    }
}

/// Puts an apostrophe before text that a spreadsheet would otherwise run as a formula.
pub fn escape_formula(text: &str) -> String {
    let guard = if text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
    {
        "'"
    } else {
        ""
    };
    format!("{guard}{text}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_never_a_formula_and_a_number_stays_one() {
        assert_eq!(cell(Some(&"=1+1".into())), "'=1+1");
        assert_eq!(cell(Some(&Value::Int(-1))), "-1");
    }
}

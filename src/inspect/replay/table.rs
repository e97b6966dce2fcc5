//! A recording as a table: a column for each parameter, then the time.

use std::collections::HashSet;

use anyhow::Result;
use csv::{ReaderBuilder, StringRecord, Trim};
use graphrun_kernels::TIME_MS;
use graphrun_tune::Value;

use super::evaluations::{Evaluations, is_success};
use super::problems;
use crate::input::Document;
use crate::results::PARAM_PREFIX;

/// How many rows of titles and notes may come before the header.
const MOST_PREAMBLE: usize = 100;

pub(super) fn read(document: &Document, problem: Option<usize>) -> Result<Evaluations> {
    let records = |delimiter| {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
        // No row is lost by `flatten`: the reader cannot fail on text in memory when rows may have
        // any length.
        builder.from_reader(document.text.as_bytes()).into_records().flatten()
    };
    let with_header = |delimiter| {
        let mut rows = records(delimiter);
        // Kernel Tuner calls the column `time`.
        let timed = |row| Some((column(&row, TIME_MS).or_else(|| column(&row, "time"))?, row));
        let (time, header) = rows.by_ref().take(MOST_PREAMBLE).find_map(timed)?;
        Some((delimiter, header, time, rows))
    };
    let (delimiter, header, time, records) = b",;\t".iter().copied().find_map(with_header).ok_or_else(|| {
        document.error(0..1, format!("expected a header with the parameters and then `{TIME_MS}`, or T4 results, or a Kernel Tuner cache"))
    })?;
    let error = |row: &StringRecord, message: String| {
        let start = row.position().map_or(0, |position| position.byte() as usize);
        let start = document.text.len() - document.text[start..].trim_start().len();
        document.error(start..document.text.len(), message)
    };
    // In a table that is separated by semicolons, a comma is the decimal mark.
    let plain = |cell: &str| if delimiter == b';' { cell.replace(',', ".") } else { cell.into() };
    let mut rows: Vec<_> =
        records.filter(|row| row.iter().any(|cell| !cell.is_empty()) && *row != header).collect();
    let is_unit = |cell: &str| cell.trim_matches(['(', ')', '[', ']']) == "ms";
    if rows.first().and_then(|row| row.get(time)).is_some_and(is_unit) {
        rows.remove(0);
    }
    let status = column(&header, "status");
    // Only graphrun's own table has `status` just before the time, and `winner` after it.
    let winner = column(&header, "winner")
        .filter(|&at| at > time && status.is_some_and(|at| at + 1 == time));
    let leading =
        winner.zip(status).map_or(0, |(at, most)| problems::leading_columns(&rows, at, most));
    let problem_of = |row: &StringRecord| {
        let cells = header.iter().zip(row).take(leading).filter(|(_, cell)| !cell.is_empty());
        Vec::from_iter(cells.map(|(name, cell)| format!("{name}={cell}"))).join(" ")
    };
    let all = rows.iter().map(problem_of).collect();
    let chosen = problems::choose(&all, problem, &document.path)?;
    rows.retain(|row| Some(&problem_of(row)) == chosen);
    let columns = match winner.and(status) {
        Some(status) => {
            // As in T4 results, a variant that does not fit is no evaluation.
            rows.retain(|row| row.get(status) != Some("skipped"));
            let is_used = |&at: &usize| {
                rows.iter().any(|row| row.get(at).is_some_and(|cell| !cell.is_empty()))
            };
            (leading..status).filter(|&at| !header[at].is_empty()).filter(is_used).collect()
        }
        None => parameter_columns(&header, time, &rows),
    };
    let evaluation = |row: &StringRecord| {
        if row.len() < time || row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err(error(
                row,
                format!("this row has {} cells, and the header has {}", row.len(), header.len()),
            ));
        }
        let value = |&column: &usize| match row.get(column).unwrap_or_default() {
            "" => Err(error(row, format!("this row has no value for `{}`", &header[column]))),
            cell => Ok(number(&plain(cell)).unwrap_or_else(|| cell.into())),
        };
        let cell = row.get(time).unwrap_or_default();
        let time_ms = plain(cell).parse().ok();
        if time_ms.is_none() && cell.contains(char::is_numeric) {
            let advice = "leave the time empty for a failure";
            return Err(error(
                row,
                format!("`{cell}` is not a plain number of milliseconds; {advice}"),
            ));
        }
        let time_ms = time_ms.filter(|_| status.and_then(|at| row.get(at)).is_none_or(is_success));
        Ok((columns.iter().map(value).collect::<Result<_>>()?, time_ms))
    };
    let name = |title: &str| title.strip_prefix(PARAM_PREFIX).unwrap_or(title).to_owned();
    let names = columns.iter().map(|&column| name(&header[column])).collect();
    Ok(Evaluations { names, rows: rows.iter().map(evaluation).collect::<Result<_>>()? })
}

/// Returns the columns that hold parameters. Columns after the time are taken for measurements,
/// which the search must not see, unless the rows cannot be told apart without them.
fn parameter_columns(header: &StringRecord, time: usize, rows: &[StringRecord]) -> Vec<usize> {
    let status = column(header, "status");
    // A column without a name is a margin or a row number.
    let named = (0..header.len())
        .filter(|&column| column != time && Some(column) != status && !header[column].is_empty());
    let (mut columns, later): (Vec<_>, Vec<_>) = named.partition(|&column| column < time);
    let mut seen = HashSet::new();
    let is_repeat = |row: &'_ StringRecord| {
        !seen
            .insert(Vec::from_iter(columns.iter().map(|&column| row.get(column).map(String::from))))
    };
    if !later.is_empty() && rows.iter().any(is_repeat) {
        columns.extend(later);
    }
    columns
}

/// Finds a column by its name in any case. The last exact match comes first, because a parameter
/// may have the same or a similar name, such as `TIME_MS`.
fn column(header: &StringRecord, name: &str) -> Option<usize> {
    let is_similar = |cell: &str| cell.replace([' ', '-'], "_").eq_ignore_ascii_case(name);
    let exact = (0..header.len()).rfind(|&column| &header[column] == name);
    exact.or_else(|| header.iter().position(is_similar))
}

/// Parses a number. A whole number becomes an integer however it is written, as in `16.0`.
fn number(cell: &str) -> Option<Value> {
    let real = || cell.parse().ok().filter(|real: &f64| real.is_finite()).map(Value::Float);
    let whole = cell.parse().ok().map(Value::Int);
    whole.or_else(|| real().map(|real| real.as_i64().map_or(real, Value::Int)))
}

//! Tells apart the problems of a recording, since a search runs on one.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail};
use csv::StringRecord;
use indexmap::IndexSet;

/// The problem that `--problem` names, or the only one.
pub fn choose<'a>(
    problems: &'a IndexSet<String>,
    number: Option<usize>,
    path: &Path,
) -> Result<Option<&'a String>> {
    match number {
        Some(number) if (1..=problems.len()).contains(&number) => {
            Ok(problems.get_index(number - 1))
        }
        None if problems.len() <= 1 => Ok(problems.first()),
        _ if problems.len() <= 1 => {
            bail!("{} holds one problem; leave out --problem", path.display())
        }
        _ => {
            let line = |(problem, number)| format!("\n  {number}: {problem}");
            let listed = String::from_iter(problems.iter().zip(1..=20).map(line));
            bail!(
                "choose one of the problems of {} with --problem, from 1 to {}:{listed}",
                path.display(),
                problems.len()
            );
        }
    }
}

/// How many columns of graphrun's own `results.csv` name the problem. They come first, and each
/// problem has one winner, so they are the fewest columns in which all winners differ.
pub fn leading_columns(rows: &[StringRecord], winner: usize, most: usize) -> usize {
    let has_won =
        |row: &&StringRecord| row.get(winner).is_some_and(|cell| cell.eq_ignore_ascii_case("true"));
    let winners = Vec::from_iter(rows.iter().filter(has_won));
    let are_alike = |count: &usize| {
        let mut seen = HashSet::new();
        !winners.iter().all(|row| seen.insert(Vec::from_iter(row.iter().take(*count))))
    };
    let count = Vec::from_iter(0..=most).partition_point(are_alike);
    if count <= most { count } else { 0 }
}

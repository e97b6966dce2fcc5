//! Formats figures, counts and tables for people to read.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt::Display;

/// Formats rows so that their columns line up. Each line starts with `indent`.
pub fn table(indent: &str, rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{indent}{}", cells.trim_end())
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Formats a number with four significant digits, or with all the digits before the point if there
/// are more.
pub fn figure(number: f64) -> String {
    let decimals = if number.is_normal() {
        (3.0 - number.abs().log10().floor()).clamp(0.0, 12.0)
    } else {
        0.0
    };
    format!("{number:.*}", decimals as usize)
}

/// Formats a count with its noun, as in "1 node" and "2 nodes".
pub fn counted<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}

/// Counts things by their kinds, as in "24 trials: 21 ok, 2 crash, 1 wrong".
pub fn breakdown<K: Ord, N: Display>(
    noun: &str,
    kinds: impl Iterator<Item = K>,
    name: fn(K) -> N,
) -> String {
    let mut counts = BTreeMap::new();
    kinds.for_each(|kind| *counts.entry(kind).or_insert(0_u64) += 1);
    let all = counted(counts.values().sum::<u64>(), noun);
    let parts = counts.into_iter().map(|(kind, count)| format!("{count} {}", name(kind)));
    format!("{all}: {}", Vec::from_iter(parts).join(", "))
}

/// Lists names between two parts of a sentence. Without names, the whole text is empty.
pub fn listed(before: &str, names: &[impl Borrow<str>], after: &str) -> String {
    if names.is_empty() { String::new() } else { format!("{before}{}{after}", names.join(", ")) }
}

/// Indents each line of a text.
pub fn indented(indent: &str, text: &str) -> String {
    text.lines().map(|line| format!("{indent}{line}")).collect::<Vec<_>>().join("\n")
}

/// The first `most` lines, and after them what `rest` says about the number of the others.
pub fn at_most(
    most: usize,
    mut lines: impl Iterator<Item = String>,
    rest: fn(usize) -> String,
) -> Vec<String> {
    let shown = Vec::from_iter(lines.by_ref().take(most));
    shown.into_iter().chain(Some(lines.count()).filter(|more| *more > 0).map(rest)).collect()
}

/// How many lines of a failure's log or a kernel's output are shown.
pub const LOG_LINES: usize = 40;

/// Returns the beginning of a log, indented, with a count of the lines that are left out.
pub fn excerpt(indent: &str, log: &str, most_lines: usize) -> String {
    let rest = |more| format!("and {}", counted(more, "more line"));
    indented(indent, &at_most(most_lines, log.lines().map(String::from), rest).join("\n"))
}

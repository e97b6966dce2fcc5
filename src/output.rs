//! Writes to the terminal, and to files that the user names. A closed pipe, as after `| head`, is no error.

use std::fmt::Display;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use serde::Serialize;

/// A line on standard output.
pub fn say(text: impl Display) {
    let _ = writeln!(io::stdout().lock(), "{text}");
}

/// A line on standard error.
pub fn tell(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// One JSON object on standard output.
pub fn say_json(value: &impl Serialize) -> anyhow::Result<()> {
    say(serde_json::to_string(value)?);
    Ok(())
}

/// Writes a file beside its place and then renames it, so that a failure leaves the earlier one.
pub fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut File) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let replace = || {
        // Renaming would replace a device or a pipe.
        if path.exists() && !path.is_file() {
            return write(&mut File::create(path)?);
        }
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let mut aside = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        write(aside.as_file_mut())?;
        Ok(aside.persist(path).map(drop)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// Rows as columns that line up, each line starting with `indent`.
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

/// A number with four significant digits, or all of its whole ones.
pub fn figure(number: f64) -> String {
    let decimals = if number.is_normal() {
        (3.0 - number.abs().log10().floor()).clamp(0.0, 12.0)
    } else {
        0.0
    };
    format!("{number:.*}", decimals as usize)
}

/// "1 node", "2 nodes".
pub fn counted<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}

/// Text with each line indented.
pub fn indented(indent: &str, text: &str) -> String {
    text.lines().map(|line| format!("{indent}{line}")).collect::<Vec<_>>().join("\n")
}

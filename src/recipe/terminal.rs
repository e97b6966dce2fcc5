//! Writes progress, warnings and errors to standard error.

use std::fmt::Display;
use std::io::{self, Write};

/// A line on standard error.
pub fn tell(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

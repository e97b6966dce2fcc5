//! Writes progress, warnings and errors to standard error.

use std::fmt::Display;
use std::io::{self, Write};

/// Prints a line on standard error. A failure is ignored, since there is nowhere left to report it.
pub fn tell(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

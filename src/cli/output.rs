//! Writes a command's answer to standard output. A closed pipe, as after `| head`, is no error.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

/// A line on standard output.
pub fn say(text: impl Display) {
    let _ = writeln!(io::stdout().lock(), "{text}");
}

/// One JSON object on standard output.
pub fn say_json(value: &impl Serialize) -> anyhow::Result<()> {
    say(serde_json::to_string(value)?);
    Ok(())
}

/// Prints a command's JSON object, marked as failed and with the error's message.
pub fn say_failure(mut object: serde_json::Value, error: &anyhow::Error) {
    object["ok"] = false.into();
    object["error"] = format!("{error:#}").into();
    say(object);
}

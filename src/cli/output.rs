//! Writes a command's answer to standard output.
//!
//! A write that fails is an error, since the caller would otherwise trust half an answer. The
//! exception is a closed pipe, as after `| head`, which only means that the reader has had enough.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use serde::Serialize;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Lets `write` print to standard output, and flushes what it printed.
pub fn write_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        // `Stdout` itself would hide the error of a descriptor that is not open for writing.
        let mut out = BufWriter::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
        write(&mut out).and_then(|()| out.flush())
    };
    match attempt() {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            IS_CLOSED.store(true, Ordering::Relaxed);
            Err(error).context("cannot write to standard output")
        }
        result => {
            IS_CLOSED.fetch_or(result.is_err(), Ordering::Relaxed);
            Ok(())
        }
    }
}

/// Whether a write has shown that nothing more can be printed.
pub fn stdout_is_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

/// Prints a line on standard output.
pub fn say(text: impl Display) -> Result<()> {
    write_stdout(|out| writeln!(out, "{text}"))
}

/// Prints one JSON object on standard output.
pub fn say_json(value: &impl Serialize) -> Result<()> {
    say(serde_json::to_string(value)?)
}

/// Prints a command's answer as this object under `--json`, and otherwise as this text.
pub fn answer(json: bool, object: &impl Serialize, text: impl Display) -> Result<()> {
    if json { say_json(object) } else { say(text) }
}

/// Prints a command's JSON object, marked as failed and with the error's message.
pub fn say_failure(mut object: serde_json::Value, error: &anyhow::Error) -> Result<()> {
    object["ok"] = false.into();
    object["error"] = format!("{error:#}").into();
    say(object)
}

//! Decides whether a stage's command has failed, and says how.

use std::fmt;
use std::os::unix::process::ExitStatusExt;

use serde::{Deserialize, Serialize};

use super::sandbox::StageSandbox;
use crate::recipe::sandbox::CommandOutput;
use crate::results::text::indented;

const MOST_LINES: usize = 40;
/// The signals that mean a crash.
const CRASHES: [(i32, &str); 7] = [
    (4, "SIGILL"),
    (5, "SIGTRAP"),
    (6, "SIGABRT"),
    (7, "SIGBUS"),
    (8, "SIGFPE"),
    (9, "SIGKILL"),
    (11, "SIGSEGV"),
];

#[derive(Debug, Serialize, Deserialize)]
pub struct CommandFailure {
    pub message: String,
    /// Whether the command was stopped at its time limit.
    pub timed_out: bool,
}

impl fmt::Display for CommandFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for CommandFailure {}

/// How a command ended, in words, unless it succeeded. With `any_status`, only a command that
/// crashed, hung or never started has failed.
pub fn bad_ending(output: &CommandOutput, any_status: bool) -> Option<String> {
    let CommandOutput { status, seconds, timed_out, .. } = output;
    // The shell reports a child's death by a signal as the status 128 plus the signal's number.
    let signal = status.signal().or(status.code().map(|code| code - 128));
    let crash = CRASHES.iter().find(|(number, _)| Some(*number) == signal);
    match (crash, status.code()) {
        _ if *timed_out => Some(format!("was stopped after {seconds:.1} s; --timeout allows more")),
        (Some((_, name)), _) => Some(format!("crashed with {name}")),
        (None, Some(0)) => None,
        // The statuses 126 and 127 mean that the shell could not start the program.
        (None, Some(code)) if any_status && !matches!(code, 126 | 127) => None,
        _ => Some(format!("ended with {status}")),
    }
}

/// What a command has printed, followed by the `files` in `folder` that its output went to.
pub fn shown_output(sandbox: &StageSandbox, log: &str, folder: &str, files: &[String]) -> String {
    let shown = |text: &str| format!("\n{}", indented("  ", &excerpt(text, MOST_LINES)));
    let mut all = if log.is_empty() { String::new() } else { shown(log) };
    for name in files {
        let bytes = std::fs::read(sandbox.real.join(folder).join(name)).unwrap_or_default();
        if !bytes.is_empty() {
            let text = sandbox.portable(&String::from_utf8_lossy(&bytes));
            all += &format!("\n{name}:{}", shown(&text));
        }
    }
    all
}

/// Shortens a text to its first and last lines, `most` in all.
pub fn excerpt(text: &str, most: usize) -> String {
    const WIDEST: usize = 400;
    let mut lines: Vec<_> =
        text.trim_end().lines().map(|line| &line[..line.floor_char_boundary(WIDEST)]).collect();
    if lines.len() > most {
        lines.splice(most / 2..lines.len() - most / 2, ["..."]);
    }
    lines.join("\n")
}

//! A check that the user's own script makes, of a kernel's or a program's output.

use std::sync::Arc;

use anyhow::Result;

use super::script::Script;
use crate::action::Runs;

/// A script that decides whether an output is right.
#[derive(Clone)]
pub struct Judge {
    pub buffer: String,
    pub script: Arc<Script>,
}

impl Judge {
    /// Runs the script, and returns its complaint if it has one.
    pub fn verdict(&self, runs: &mut Runs) -> Result<Option<String>> {
        let Self { buffer, script } = self;
        let ending = script.run(runs)?;
        match ending.status.code() {
            Some(0) => Ok(None),
            Some(1) => {
                let log = &ending.log;
                let last = log.lines().last().map(|line| format!(": {line}")).unwrap_or_default();
                let whole =
                    if log.contains('\n') { script.explain(log, &[]) } else { String::new() };
                Ok(Some(format!("{} rejects {buffer}{last}{whole}", script.quoted())))
            }
            _ => Err(script.failure(&ending, &[])),
        }
    }
}

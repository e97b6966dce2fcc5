//! A check that the user's own script makes, of a kernel's or a program's output.

use std::fmt;
use std::sync::Arc;

use anyhow::{Error, Result};

use super::script::Script;
use crate::action::Runs;
use crate::input::{Array, Format};
use crate::recipe::Context;
use crate::sweep::{Subject, Weakness};

/// A file that lies beside `out/` while the output is one that graphrun has made up. The Python
/// package then keeps the exceptions of a `verify` function to itself.
const IMPOSTOR: &str = ".impostor";

/// A script that decides whether an output is right.
#[derive(Clone)]
pub struct Judge {
    pub buffer: String,
    pub script: Arc<Script>,
}

/// The error for a judge that has ended without a verdict.
#[derive(Debug)]
pub struct Broken(String);

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Judge {
    /// Runs the script, and returns its complaint if it has one. `output` is the array that lies at
    /// `path` in the script's folder, if that file is an array.
    pub fn verdict(
        &self,
        runs: &mut Runs,
        path: &str,
        output: Option<&Array>,
    ) -> Result<Option<String>> {
        let Self { buffer, script } = self;
        let ending = script.run(runs)?;
        match ending.status.code() {
            Some(0) => output.map_or(Ok(None), |output| self.unseen_nan(runs, path, output)),
            Some(1) => {
                let log = &ending.log;
                let last = log.lines().last().map(|line| format!(": {line}")).unwrap_or_default();
                let whole =
                    if log.contains('\n') { script.explain(log, &[]) } else { String::new() };
                Ok(Some(format!("{} rejects {buffer}{last}{whole}", script.quoted())))
            }
            _ => Err(Error::msg(Broken(script.failure(&ending, &[]).to_string()))),
        }
    }

    /// Poison spreads as NaN, and the usual `if error > limit` is false for NaN. An output with a
    /// NaN therefore passes only a script that would reject one with nothing else.
    fn unseen_nan(&self, runs: &mut Runs, path: &str, output: &Array) -> Result<Option<String>> {
        let count = output.numbers().filter(|number| number.is_nan()).count();
        if count == 0 {
            return Ok(None);
        }
        // With all its bits set, a float of any type is NaN.
        let all_nan = Array { bytes: vec![0xff; output.bytes.len()], ..output.clone() };
        Ok(self.accepts(runs, path, all_nan.encode(Format::Npy)?)?.then(|| {
            format!(
                "{count} numbers of {} are NaN, which {} does not notice",
                self.buffer,
                self.script.quoted()
            )
        }))
    }

    /// Offers the script impostors in place of the output at `path`.
    pub fn weakness(
        &self,
        cx: &Context,
        runs: &mut Runs,
        path: &str,
        subject: &Subject,
    ) -> Result<Option<Weakness>> {
        subject.weakness(cx, |impostor| {
            self.accepts(runs, path, impostor.clone().encode(Format::Npy)?)
        })
    }

    /// Whether the script passes a made-up file. A script that breaks on it has not passed it.
    pub fn accepts(&self, runs: &mut Runs, path: &str, file: Vec<u8>) -> Result<bool> {
        runs.action.tree.add_bytes(path.into(), file, false);
        runs.action.tree.add_bytes(IMPOSTOR.into(), Vec::new(), false);
        Ok(self.script.run(runs)?.status.success())
    }
}

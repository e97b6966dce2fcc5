//! The validate node compares an output with its reference. It is separate from the run node, so
//! that a new tolerance or reference repeats no timing.

use anyhow::{Context as _, Error, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Node, Outcome};
use graphrun_kernels::worker::Lease;
use graphrun_kernels::{Comparison, Fault, Items, LocalPoison, Status, Zeros};

use super::judge;
use super::run::{RunOutput, Runnable};
use crate::input::Array;
use crate::sweep::{Check, fault, stored_output};

/// What all the checks of a run found.
#[derive(Default)]
pub struct CheckResults {
    /// How many elements were compared.
    pub checked: usize,
    /// The largest absolute error among them, if it is finite.
    pub worst_error: Option<f64>,
    complaints: Vec<String>,
    /// The outputs whose check an output of zeros would pass too.
    pub weak_checks: Vec<(String, Zeros)>,
}

impl CheckResults {
    /// Fails with the variant's fault if any output is wrong.
    pub fn verdict(&self) -> Result<()> {
        ensure!(self.complaints.is_empty(), fault(Status::Wrong, self.complaints.join("\n")));
        Ok(())
    }
}

/// Checks the outputs of the run node `run`.
pub fn validate(
    runnable: &Runnable,
    lease: &mut Lease,
    run: Digest,
    ran: &RunOutput,
) -> Result<CheckResults> {
    let mut results = CheckResults::default();
    for check in &runnable.work.checks {
        let stored =
            ran.files.iter().find(|file| file.buffer == check.buffer).map(|file| file.blob);
        let (name, key) = match stored {
            Some(blob) => {
                let key = check.key().content(format!("output {}", check.buffer), blob);
                match runnable.uses_local_memory() {
                    true => ("published ", key.content("the launch", runnable.identity())),
                    false => ("published ", key),
                }
            }
            None => ("", check.key().content("the launch", runnable.identity())),
        };
        let node =
            Node::new(format!("{name}{} of {}", check.buffer, runnable.name), key).after([run]);
        let comparison = runnable.cx.demand(&node, || match stored {
            Some(blob) => compare_published(runnable, lease, check, blob),
            None => compare_in_worker(runnable, lease, check, LocalPoison::NAN),
        })?;
        let comparison = comparison.map_err(Error::msg)?;
        results.checked += comparison.checked;
        if comparison.zeros != Zeros::Fail {
            results.weak_checks.push((check.buffer.clone(), comparison.zeros));
        }
        results.worst_error = Some(results.worst_error.unwrap_or(0.0).max(comparison.worst_error));
        let unwritten = ran.launched.unwritten.iter().filter(|(buffer, _)| *buffer == check.buffer);
        results.complaints.extend(unwritten.map(|(_, sentence)| sentence.clone()));
        results.complaints.extend(comparison.mismatch);
    }
    for judge in &runnable.work.judges {
        let Comparison { checked, mismatch, .. } = judge::demand(runnable, lease, run, ran, judge)?;
        results.checked += checked;
        results.complaints.extend(mismatch);
    }
    // One output of zeros, such as an error flag, is no weakness if another check is sound.
    if results.weak_checks.len() < runnable.work.checked().count() {
        results.weak_checks.retain(|(_, zeros)| *zeros != Zeros::Expected);
    }
    results.worst_error = results.worst_error.filter(|error| error.is_finite());
    Ok(results)
}

/// Compares a winner's stored output. A winner that has local memory must also be right over every
/// poison in it, which would cost too many launches for each trial.
fn compare_published(
    runnable: &Runnable,
    lease: &mut Lease,
    check: &Check,
    blob: Digest,
) -> Result<Result<Comparison, Fault>> {
    let outcome = Ok(compare_file(runnable, check, blob)?);
    if outcome.failed() || !runnable.uses_local_memory() {
        return Ok(outcome);
    }
    for poison in LocalPoison::ALL {
        let mut again = compare_in_worker(runnable, lease, check, poison)?;
        let log = match &mut again {
            Ok(comparison) => comparison.mismatch.as_mut(),
            Err(fault) => Some(&mut fault.log),
        };
        if let Some(log) = log {
            *log = format!("when local memory starts out filled with {poison}, {log}");
            return Ok(again);
        }
    }
    Ok(outcome)
}

fn compare_file(runnable: &Runnable, check: &Check, blob: Digest) -> Result<Comparison> {
    let cx = runnable.cx;
    let reference = check.reference.load(cx)?;
    let _busy = cx.busy()?;
    let output = Array::decode(stored_output(cx, blob)?)?;
    let declared = runnable.job.buffer(&check.buffer).map(|buffer| &buffer.element);
    let grouped = declared.and_then(|kind| output.grouped_like(kind));
    let (kind, shape) = grouped.context("a stored output has another type than its buffer")?;
    let got = Items { kind: &kind, bytes: &output.bytes };
    Ok(check.expectation().compare_items(&shape, got, reference.items()))
}

fn compare_in_worker(
    runnable: &Runnable,
    lease: &mut Lease,
    check: &Check,
    local: LocalPoison,
) -> Result<Result<Comparison, Fault>> {
    runnable.with_outputs(lease, local, |worker| {
        runnable.send(worker, &check.reference)?;
        worker.compare(&check.expectation())
    })
}

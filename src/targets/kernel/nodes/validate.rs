//! The validate node compares an output with its reference. It is separate from the run node, so
//! that a new tolerance or reference repeats no timing.

use anyhow::{Context as _, Error, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Kind, Node};
use graphrun_kernels::worker::Lease;
use graphrun_kernels::{Comparison, Items, Status};

use super::judge;
use super::run::{RunOutput, Runnable};
use crate::input::Array;
use crate::sweep::{Check, fault, stored_output};

/// What all the checks of a run found.
#[derive(Default)]
pub struct CheckResults {
    /// How many elements were compared, and how many of them were wrong.
    pub checked: usize,
    pub wrong: usize,
    /// The largest absolute error among them, if it is finite.
    pub worst_error: Option<f64>,
    /// Whether some output is wrong in a way that no rounding explains: it is not finite, or unwritten.
    pub is_grossly_wrong: bool,
    complaints: Vec<String>,
}

impl CheckResults {
    /// Fails with the variant's fault if any output is wrong.
    pub fn verdict(&self) -> Result<()> {
        ensure!(self.complaints.is_empty(), fault(Status::Wrong, self.complaints.join("\n")));
        Ok(())
    }

    fn add(&mut self, Comparison { checked, worst_error, mismatch, wrong }: Comparison) {
        (self.checked, self.wrong) = (self.checked + checked, self.wrong.saturating_add(wrong));
        self.is_grossly_wrong |= !worst_error.is_finite();
        self.complaints.extend(mismatch);
    }
}

/// Checks the outputs of the run node `run`.
pub fn validate(
    runnable: &Runnable,
    lease: &mut Lease,
    run: Digest,
    ran: &RunOutput,
) -> Result<CheckResults> {
    let (work, mut results) = (runnable.work, CheckResults::default());
    let mut unwritten = ran.launched.unwritten.clone();
    unwritten.retain(|(buffer, _)| work.checked().any(|checked| checked == buffer));
    results.is_grossly_wrong = !unwritten.is_empty();
    results.complaints.extend(unwritten.iter().map(|(_, sentence)| sentence.clone()));
    for check in &work.checks {
        let comparison = compare(runnable, lease, (run, ran), check)?;
        results.worst_error = Some(results.worst_error.unwrap_or(0.0).max(comparison.worst_error));
        results.add(comparison);
    }
    for judge in work.judges.iter().filter(|_| unwritten.is_empty()) {
        results.add(judge::demand(runnable, lease, run, ran, judge)?);
    }
    results.worst_error = results.worst_error.filter(|error| error.is_finite());
    Ok(results)
}

/// Demands the node that compares one output: in the store if it is there, and else in a worker.
fn compare(
    runnable: &Runnable,
    lease: &mut Lease,
    (run, ran): (Digest, &RunOutput),
    check: &Check,
) -> Result<Comparison> {
    let (buffer, key) = (&check.rule.buffer, check.key(runnable.kind(Kind::Validate)));
    let stored = ran.files.iter().find(|file| file.buffer == *buffer).map(|file| file.blob);
    let (published, key) = match stored {
        Some(blob) => ("published ", key.content(format!("output {buffer}"), blob)),
        None => ("", key.content("the launch", runnable.identity())),
    };
    let node = Node::new(format!("{published}{buffer} of {}", runnable.name), key).after([run]);
    let comparison = runnable.cx.demand(&node, || match stored {
        Some(blob) => compare_file(runnable, check, blob).map(Ok),
        None => runnable.with_outputs(lease, |worker| {
            runnable.send(worker, &check.reference)?;
            worker.compare(&check.rule, check.reference.id())
        }),
    })?;
    comparison.map_err(Error::msg)
}

fn compare_file(runnable: &Runnable, check: &Check, blob: Digest) -> Result<Comparison> {
    let cx = runnable.cx;
    let reference = check.reference.load(cx)?;
    let _busy = cx.busy()?;
    let output = Array::decode(stored_output(cx, blob)?)?;
    let declared = runnable.job.buffer(&check.rule.buffer).map(|buffer| &buffer.element);
    let grouped = declared.and_then(|kind| output.kind().grouped_like(kind));
    let (kind, shape) = grouped.context("a stored output has another type than its buffer")?;
    let got = Items { kind: &kind, bytes: &output.bytes };
    Ok(check.rule.compare(&shape, got, reference.items()))
}

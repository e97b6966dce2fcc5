//! The node that compares a stored output with its reference.

use anyhow::{Context as _, Error, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Kind, Node};
use graphrun_kernels::{Comparison, Status};

use super::rule::Check;
use crate::input::Array;
use crate::recipe::Context;
use crate::sweep::fault::{catch_fault, fault};

/// Compares a file in the store with its reference. `name` says whose output it is, and `after` is
/// the node that wrote it.
pub fn compare_stored(
    cx: &Context,
    (kind, name): (Kind, &str),
    check: &Check,
    blob: Digest,
    after: Digest,
) -> Result<Comparison> {
    let key = check.key(kind).content(format!("output {}", check.rule.buffer), blob);
    let node = Node::new(format!("{} of {name}", check.rule.buffer), key).after([after]);
    let comparison = cx.demand(&node, || catch_fault(compare_file(cx, check, blob)))?;
    comparison.map_err(Error::msg)
}

fn compare_file(cx: &Context, check: &Check, blob: Digest) -> Result<Comparison> {
    let reference = check.reference.load(cx)?;
    let _busy = cx.busy()?;
    let wrong = |cause| fault(Status::Wrong, format!("{}: {cause}", check.rule.buffer));
    let output = Array::decode(stored_output(cx, blob)?);
    let output = output.map_err(|error| wrong(format!("{error:#}")))?;
    let shapes = format!(
        "it holds {}, and its reference {}",
        output.kind().describe(),
        reference.kind().describe()
    );
    ensure!(output.shape == reference.shape, wrong(shapes));
    Ok(check.rule.compare(&output.shape, output.items(), reference.items()))
}

pub fn stored_output(cx: &Context, blob: Digest) -> Result<Vec<u8>> {
    cx.store().blob(blob).context("an output has vanished from the store; run again")
}

//! The node that compares a stored output with its reference.

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Node, Outcome};
use graphrun_kernels::{Comparison, Fault, Status};
use serde::{Deserialize, Serialize};

use super::rule::Check;
use crate::input::array::Array;
use crate::recipe::context::Context;

/// The outcome of checking one output.
#[derive(Serialize, Deserialize)]
pub struct ValidationOutcome(pub Result<Comparison, Fault>);

impl Outcome for ValidationOutcome {
    fn failed(&self) -> bool {
        !self.0.as_ref().is_ok_and(|comparison| comparison.mismatch.is_none())
    }
}

/// Compares a file in the store with its reference. `name` says whose output it is, and `after` is
/// the node that wrote it.
pub fn compare_stored(
    cx: &Context,
    name: &str,
    check: &Check,
    blob: Digest,
    after: Digest,
) -> Result<Result<Comparison, Fault>> {
    let key = check.key().content(format!("output {}", check.buffer), blob);
    let node = Node::new(format!("{} of {name}", check.buffer), key).after([after]);
    let ValidationOutcome(comparison) = cx.demand(&node, || {
        let reference = check.reference.load(cx)?;
        let _busy = cx.busy()?;
        let wrong = |cause| Fault::new(Status::Wrong, format!("{}: {cause}", check.buffer));
        let output =
            Array::decode(stored_output(cx, blob)?).map_err(|error| wrong(format!("{error:#}")));
        Ok(ValidationOutcome(output.and_then(|output| match output.shape == reference.shape {
            true => Ok(check.expectation().compare_items(
                &output.shape,
                output.items(),
                reference.items(),
            )),
            false => Err(wrong(format!(
                "it holds {}, and its reference {}",
                output.describe(),
                reference.describe()
            ))),
        })))
    })?;
    Ok(comparison)
}

pub fn stored_output(cx: &Context, blob: Digest) -> Result<Vec<u8>> {
    cx.store().blob(blob).context("an output has vanished from the store; run again")
}

//! An operation's right answer, computed on the host at most once for each input.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::Element;
use graphrun_kernels::library::Operation;
use serde::{Deserialize, Serialize};

use crate::input::Array;
use crate::recipe::Context;
use crate::sweep::Data;

#[derive(Serialize, Deserialize)]
struct ReferenceOutcome(Element, Digest);

impl Outcome for ReferenceOutcome {
    fn blobs(&self) -> Vec<Digest> {
        vec![self.1]
    }
}

/// Every `step`-th element of the operation's right answer. It is computed only when a comparison
/// needs it.
pub fn of(operation: Arc<dyn Operation>, inputs: Vec<Option<Arc<Data>>>, step: usize) -> Arc<Data> {
    let own = Vec::from_iter(inputs.iter().flatten().cloned());
    Data::derived(own.clone(), move |drawn| {
        let is_own = drawn.iter().zip(&own).all(|(drawn, given)| drawn.id() == given.id());
        let mut drawn = drawn.into_iter();
        let inputs = inputs.iter().map(|input| input.as_ref().and_then(|_| drawn.next()));
        let kind = if is_own { Kind::Validate } else { Kind::Audit };
        on_inputs(Arc::clone(&operation), inputs.collect(), step, kind)
    })
}

fn on_inputs(
    operation: Arc<dyn Operation>,
    inputs: Vec<Option<Arc<Data>>>,
    step: usize,
    kind: Kind,
) -> Arc<Data> {
    let mut key =
        Key::new(kind, "reference 1").text("operation", operation.describe()).text("step", step);
    for (operand, data) in operation.operands().iter().zip(&inputs) {
        key = data
            .iter()
            .fold(key, |key, data| key.content(format!("input {}", operand.name), data.id()));
    }
    let node = Node::new(format!("reference of {}", operation.describe()), key);
    Data::made(node.digest(), f64::INFINITY, move |cx| {
        let compute = || compute(cx, &*operation, &inputs, step);
        let ReferenceOutcome(element, blob) = cx.demand(&node, compute)?;
        let again = || {
            let outcome = cx.scope.redo(&node, "its stored values are damaged", compute).ok()?;
            cx.store().blob(outcome.1)
        };
        let bytes = cx.store().blob(blob);
        let bytes = bytes.or_else(again).context("a reference cannot be kept in the store")?;
        Ok(Array { element: element.into(), shape: vec![bytes.len() / element.size()], bytes })
    })
}

fn compute(
    cx: &Context,
    operation: &dyn Operation,
    inputs: &[Option<Arc<Data>>],
    step: usize,
) -> Result<ReferenceOutcome> {
    let load = |data: &Option<Arc<Data>>| data.as_ref().map(|data| data.load(cx)).transpose();
    let arrays = inputs.iter().map(load).collect::<Result<Vec<_>>>()?;
    let buffers: Vec<_> =
        arrays.iter().map(|array| array.as_ref().map_or(&[][..], |array| &array.bytes)).collect();
    let _busy = cx.busy()?;
    let (element, bytes) = operation.reference(&buffers, step);
    Ok(ReferenceOutcome(element, cx.store().put_blob(&bytes)?))
}

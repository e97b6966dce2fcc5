//! Tells a variant's own fault, which is stored like any outcome, from an error, which never is.
//!
//! A fault travels as an error that holds a [`Fault`], so that `?` passes on both.

use anyhow::{Error, Result};
use graphrun_cache::Digest;
use graphrun_graph::Outcome;
use graphrun_kernels::{Fault, Status};
use serde::{Deserialize, Serialize};

use crate::action::{Action, Runs};
use crate::recipe::context::Context;

/// The error for a variant's own fault.
pub fn fault(status: Status, log: String) -> Error {
    Error::msg(Fault::new(status, log))
}

#[derive(Serialize, Deserialize)]
struct OutcomeOrFault<T>(Result<T, Fault>);

impl<T: Outcome> Outcome for OutcomeOrFault<T> {
    fn blobs(&self) -> Vec<Digest> {
        self.0.iter().flat_map(T::blobs).collect()
    }

    fn failed(&self) -> bool {
        self.0.is_err()
    }
}

/// Works like [`Action::demand`], but a fault of `compute` is stored too. It is the inner error.
pub fn demand_or_fault<T: Outcome>(
    cx: &Context,
    action: &Action,
    compute: impl FnOnce(&mut Runs) -> Result<T> + Send,
) -> Result<(Digest, Result<T>)> {
    let (node, OutcomeOrFault(outcome)) = action.demand(cx, |runs| match compute(runs) {
        Ok(outcome) => Ok(OutcomeOrFault(Ok(outcome))),
        Err(error) => Ok(OutcomeOrFault(Err(error.downcast()?))),
    })?;
    Ok((node, outcome.map_err(Error::msg)))
}

//! Tells a variant's own fault, which is stored like any outcome, from an error, which never is.
//!
//! A fault travels as an error that holds a [`Fault`], so that `?` passes on both.

use anyhow::{Error, Result, anyhow};
use graphrun_cache::Digest;
use graphrun_graph::{Outcome, Pending};
use graphrun_kernels::{Fault, Status};

use crate::action::{Action, Runs};
use crate::input::{Exit, Place};
use crate::recipe::Context;

/// The error for a variant's own fault.
pub fn fault(status: Status, log: String) -> Error {
    Error::msg(Fault::new(status, log))
}

/// Takes a fault out of the errors, as the inner one.
pub fn catch_fault<T>(result: Result<T>) -> Result<Result<T, Fault>> {
    result.map(Ok).or_else(|error| error.downcast().map(Err))
}

/// Makes an error that of a baseline. Its fault is no variant's, so it ends the target.
pub fn blame_baseline(name: &str, place: &Place, error: Error) -> Error {
    match error.is::<Pending>() || Exit::of(&error) == Exit::Refused {
        true => error,
        false => anyhow!("the baseline `{name}` ({}) has failed: {error:#}", place.line()),
    }
}

/// Works like [`Action::demand`], but a fault of `compute` is stored too. It is the inner error.
pub fn demand_or_fault<T: Outcome>(
    cx: &Context,
    action: &Action,
    compute: impl FnOnce(&mut Runs) -> Result<T> + Send,
) -> Result<(Digest, Result<T>)> {
    let (node, outcome) = action.demand(cx, |runs| catch_fault(compute(runs)))?;
    Ok((node, outcome.map_err(Error::msg)))
}

//! Tells a variant's own fault, which is stored like any outcome, from an error, which never is.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Outcome;
use graphrun_kernels::Fault;
use serde::{Deserialize, Serialize};

use crate::action::{Action, Runs};
use crate::recipe::context::Context;

/// Why a variant got no further.
pub enum Stop {
    /// The variant's own fault, which is remembered.
    Fault(Fault),
    Error(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Stop {
    pub fn into_fault(self) -> Result<Fault> {
        match self {
            Self::Fault(fault) => Ok(fault),
            Self::Error(error) => Err(error),
        }
    }

    pub fn into_error(self) -> anyhow::Error {
        self.into_fault().map_or_else(|error| error, anyhow::Error::msg)
    }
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

/// Works like [`Action::demand`], but the command may end in a fault.
pub fn demand_or_fault<T: Outcome>(
    cx: &Context,
    action: &Action,
    compute: impl FnOnce(&mut Runs) -> Result<T, Stop> + Send,
) -> Result<(Digest, Result<T, Fault>)> {
    let (node, OutcomeOrFault(outcome)) = action.demand(cx, |runs| match compute(runs) {
        Ok(outcome) => Ok(OutcomeOrFault(Ok(outcome))),
        Err(stop) => Ok(OutcomeOrFault(Err(stop.into_fault()?))),
    })?;
    Ok((node, outcome))
}

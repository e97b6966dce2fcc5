//! What a target's winner is measured against.

use std::sync::Arc;

use anyhow::Error;
use graphrun_kernels::Tolerance;

use crate::input::{Place, Values};
use crate::sweep::blame_baseline;
use crate::targets::script::Script;

pub struct Baseline {
    pub name: String,
    pub kind: BaselineKind,
    /// Takes the place of the checks' tolerances, for a baseline that rounds more than a variant may.
    pub tolerance: Option<Tolerance>,
    pub place: Place,
}

pub enum BaselineKind {
    /// The target's own kernel with these parameters.
    Variant(Values),
    /// Other launches, which the workload knows by the baseline's name, with these parameters.
    Kernel(Values),
    Python(PythonBaseline),
}

pub struct PythonBaseline {
    pub script: Arc<Script>,
    /// Whether the function gets PyTorch tensors on the target's device, in place of NumPy arrays.
    pub takes_tensors: bool,
}

impl Baseline {
    pub fn script(&self) -> Option<&Script> {
        match &self.kind {
            BaselineKind::Python(function) => Some(&function.script),
            _ => None,
        }
    }

    pub fn blame(&self, error: Error) -> Error {
        blame_baseline(&self.name, &self.place, error)
    }
}

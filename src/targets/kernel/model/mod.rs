//! What a front end says about a kernel target. Nothing here builds or runs anything.

mod baseline;
mod launch_plan;
mod target;
mod work;

pub use baseline::{Baseline, BaselineKind, PythonBaseline};
pub use launch_plan::{LaunchPlan, OpenVariables};
pub use target::{
    KernelTarget, ParameterNames, Problem, Problems, Shippable, Variant, Variants, Workload,
};
pub use work::{Reference, ReferenceScript, ScriptInput, Work, WorkBuffer};

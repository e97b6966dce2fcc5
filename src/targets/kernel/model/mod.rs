//! What a front end says about a kernel target. Nothing here builds or runs anything.

mod check;
mod data;
mod target;
mod work;

pub use check::{Check, CheckRule, Judge};
pub use data::{Data, INDEX};
pub use target::{
    EnergyUse, FailurePolicy, KernelTarget, Problem, ProblemOf, Problems, Settings, Variant,
    Variants, Workload,
};
pub use work::{Reference, ScriptInput, TIMEOUT, Work, WorkBuffer};

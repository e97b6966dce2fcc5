//! What a front end says about a kernel target. Nothing here builds or runs anything.

mod target;
mod work;

pub use target::{KernelTarget, ParameterNames, Problem, Problems, Variant, Variants, Workload};
pub use work::{Reference, ReferenceScript, ScriptInput, Work, WorkBuffer};

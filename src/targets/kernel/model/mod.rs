//! What a front end says about a kernel target. Nothing here builds or runs anything.

mod target;
mod work;

pub use target::{KernelTarget, Problem, Problems, Variant, Variants, Workload};
pub use work::{Reference, ScriptInput, Work, WorkBuffer};

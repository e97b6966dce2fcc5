//! What a front end says about a kernel target. Nothing here builds or runs anything.

mod data;
mod target;
mod work;

pub use data::Data;
pub use target::{
    FailurePolicy, KernelTarget, Problem, Problems, Settings, Variant, Variants, Workload,
};
pub use work::{Check, TIMEOUT, Work, WorkBuffer};

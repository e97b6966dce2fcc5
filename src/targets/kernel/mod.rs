//! Kernel targets, which search for the fastest correct variant of a kernel.
//!
//! - `model` is what a front end says about a target: its problems, and each variant's work.
//! - `declared` and `operation` are the two workloads that a manifest can describe: the user's own
//!   kernel, and an operation of the library.
//! - `nodes` are the cached steps that one variant goes through: build, run and validate.
//! - `sweep` decides which variants to try on a problem, and which one wins. Programs use it too.
//! - `runner` takes a kernel's variants through the nodes, as the sweep asks.
//! - `outputs` turns the trials and the winners into published files and a summary.
//! - `recipe` joins these parts to make a target. `sanitize` runs the variants in a simulator instead.

pub mod declared;
mod model;
mod nodes;
pub mod operation;
mod outputs;
mod recipe;
mod runner;
pub mod sanitize;
pub mod show;
pub mod sweep;

pub use model::{
    Check, CheckRule, Data, EnergyUse, FailurePolicy, INDEX, Judge, KernelTarget, Problem,
    ProblemOf, Problems, Reference, ScriptInput, Settings, TIMEOUT, Variant, Variants, Work,
    WorkBuffer, Workload,
};
pub use nodes::memory::recall;
pub use nodes::record::OutputFile;
pub use nodes::run::count_in_key;
pub use nodes::validate::{compare_stored, stored_output};
pub use outputs::{SweepOutputs, csv};

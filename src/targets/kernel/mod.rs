//! Kernel targets, which search for the fastest correct variant of a kernel.
//!
//! - `model` is what a front end says about a target: its problems, and each variant's work.
//! - `declared` and `operation` are the two workloads that a manifest can describe: the user's own
//!   kernel, and an operation of the library.
//! - `nodes` are the cached steps that one variant goes through: build, run and validate.
//! - `runner` takes a kernel's variants through the nodes, as the sweep asks.
//! - `recipe` joins these parts to make a target. `sanitize` runs the variants in a simulator instead.

pub mod declared;
mod model;
mod nodes;
pub mod operation;
mod recipe;
mod runner;
pub mod sanitize;
pub mod show;

pub use model::{KernelTarget, Problem, Problems, Variant, Variants, Work, WorkBuffer, Workload};

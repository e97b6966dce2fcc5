//! graphrun builds, runs, validates and tunes OpenCL and CUDA kernels, incrementally.
//!
//! This crate is the command. Applications use `graphrun-kernels`.
//!
//! Each module imports only from those that are listed after it.

mod cli;

mod inspect;

mod ship;

mod make;

mod frontend;

mod targets;

mod sweep;

mod action;

mod recipe;

mod results;

mod input;

#[cfg(test)]
#[path = "../kernels/src/fuzz.rs"]
mod fuzz;

use std::process::ExitCode;

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    graphrun_graph::read_settings_with(graphrun_kernels::power_settings);
    cli::run().into()
}

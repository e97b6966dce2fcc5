//! graphrun builds, runs, validates and tunes OpenCL kernels, incrementally.
//!
//! Each module imports only from those that are listed after it.

mod cli;

mod inspect;

mod make;

mod frontend;

mod targets;

mod recipe;

mod results;

mod input;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::run().into()
}

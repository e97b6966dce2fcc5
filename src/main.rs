//! graphrun builds, runs, validates and tunes OpenCL kernels, incrementally.

mod array;
mod bulk;
mod choices;
mod ck;
mod command;
mod commands;
mod compare;
mod context;
mod devices;
mod document;
mod error;
mod executor;
mod fetch;
mod files;
mod formula;
mod guardian;
mod kernel;
mod make;
mod manifest;
mod output;
mod paths;
mod progress;
mod project;
mod provenance;
mod recording;
mod report;
mod results;
mod step;
mod t1;
mod t4;
mod target;
mod tensile;
mod trace;
mod verify;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    commands::Cli::parse().run().into()
}

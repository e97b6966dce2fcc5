//! Takes a program through its stages: build, run, validate and publish.

mod build;
mod compare;
mod finished;
mod hook;
mod publish;
mod run;
mod state;
mod static_library;
mod validate;

pub use finished::{FinishedRun, RunFailure};

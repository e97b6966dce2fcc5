//! Takes one variant of a program through its stages: build, run, validate and publish.

mod build;
mod compare;
mod environment;
mod finished;
mod hook;
mod inputs;
mod publish;
mod references;
mod run;
mod stage;
mod state;
mod static_library;
mod timing;
mod validate;

pub use finished::FinishedRun;
pub use references::copy_old_references;
pub use state::Pipeline;
pub use timing::{Clock, Sampling};

//! Runs a target's variants under the simulator Oclgrind, which sees every invalid access and race.

mod log;
mod report;
mod sanitizer;
mod simulate;
mod size;

pub use sanitizer::Sanitizer;

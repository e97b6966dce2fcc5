//! Runs a target's variants under a tool that sees every invalid access and race: the simulator
//! Oclgrind for OpenCL, and NVIDIA's compute-sanitizer for CUDA.

mod compute_sanitizer;
mod log;
mod report;
mod sanitizer;
mod simulate;
mod size;

pub use log::Finding as SanitizerFinding;
pub use sanitizer::Sanitizer;
pub use simulate::{Simulation, Simulator};
pub use size::{Coverage, is_small, smaller};

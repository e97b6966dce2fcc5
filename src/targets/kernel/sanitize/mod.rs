//! Runs a target's variants under Oclgrind, an OpenCL simulator that sees every invalid access and
//! race. This folder holds all that kernel targets know about a particular back end.

mod log;
mod report;
mod sanitizer;
mod simulate;
mod size;

pub use sanitizer::Sanitizer;

//! A `[program.NAME]` target: any build command and any run command, tuned by the sweep that tunes
//! kernels.

mod checks;
mod nodes;
mod recipe;
mod runner;
mod spec;

pub use spec::WholeProgram;

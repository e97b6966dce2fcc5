//! `--with` runs the problem that a CK manifest describes on an operation of the library, in place
//! of the program.

mod advice;
mod files;
mod variables;
mod workload;

pub use workload::recipe;

//! The cached steps that one variant goes through. Each has its own key, so that a change repeats
//! only the steps that it affects.

pub mod bandwidth;
pub mod build;
pub mod compilers;
mod duel;
mod external;
mod filler;
pub mod judge;
mod launch_key;
pub mod measure;
mod nvcc;
pub mod python_baseline;
pub mod race;
pub mod reference;
pub mod run;
pub mod same_code;
mod script_files;
mod triton;
pub mod validate;

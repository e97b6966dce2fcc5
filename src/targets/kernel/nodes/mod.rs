//! The cached steps that one variant goes through. Each has its own key, so that a change repeats
//! only the steps that it affects.

pub mod build;
mod filler;
pub mod race;
pub mod record;
pub mod run;
pub mod validate;

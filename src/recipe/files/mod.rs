//! The only way in which front ends and recipes look at files and the environment.
//!
//! Every access is recorded, even to a file that is absent, so that the next run can tell whether
//! anything has changed.

mod bundle;
mod folders;
mod programs;
mod published;
mod read;
mod record;

pub use record::{Files, Listing};

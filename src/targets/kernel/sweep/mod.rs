//! The sweep of one problem: which variants are tried, how each is measured, and which one wins.

mod earlier;
mod finals;
mod runner;
mod search;
mod time_budget;
mod trials;
mod unwritten;

pub use finals::Winner;
pub use runner::{Batch, Delivery, Finalist, Finals, RunTrial, Runner, SweepTrial, SweptProblem};
pub use search::{configure_for_verification, only_recorded_winner};
pub use trials::Sweep;

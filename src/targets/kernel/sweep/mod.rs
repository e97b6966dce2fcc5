//! The sweep of one problem: which variants are tried, how each is measured, and which one wins.

mod finals;
mod search;
mod trials;

pub use finals::Winner;
pub use search::{narrowed, settle_for_answers};
pub use trials::{Sweep, SweepTrial};

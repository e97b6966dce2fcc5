//! The formats that graphrun publishes, and the statistics and text that describe a result.

mod audit;
pub mod c_text;
mod duel;
pub mod failed_sweep;
mod failure;
mod find;
pub mod history;
pub mod provenance;
pub mod statistics;
pub mod t4;
mod text;
mod time_change;
mod trials;
mod verdict;
mod versioned;

pub use audit::{AuditReport, Extent};
pub use duel::{Duel, DuelRules, PairedTimes, Referee};
pub use text::{LOG_LINES, at_most, breakdown, counted, excerpt, figure, indented, listed, table};
pub use time_change::{Pace, TimeBasis, TimeChange};
pub use trials::{
    BaselineTime, Best, DeviceInfo, Energy, FILE, FORMAT, Goal, Metrics, Objective, PARAM_PREFIX,
    Results, Trial, VariantTiming, identity,
};
pub use versioned::read_versioned;

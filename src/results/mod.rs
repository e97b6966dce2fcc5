//! The formats that graphrun publishes, and the statistics and text that describe a result.

mod audit;
pub mod c_text;
pub mod failed_sweep;
mod failure;
mod find;
pub mod provenance;
pub mod statistics;
pub mod t4;
mod text;
mod trials;
mod verdict;
mod versioned;

pub use audit::{AuditReport, Extent};
pub use text::{LOG_LINES, at_most, breakdown, counted, excerpt, figure, indented, listed, table};
pub use trials::{
    Best, DeviceInfo, Energy, FILE, FORMAT, Goal, Metrics, Objective, PARAM_PREFIX, Results, Trial,
    VariantTiming,
};
pub use versioned::read_versioned;

//! The formats that graphrun publishes, and the statistics and text that describe a result.

pub mod failed_sweep;
mod failure;
mod find;
pub mod provenance;
pub mod statistics;
pub mod t4;
pub mod text;
mod trials;
mod versioned;

pub use trials::{
    Best, DeviceInfo, Energy, FILE, FORMAT, Goal, Metrics, Objective, PARAM_PREFIX, Results, Trial,
    VariantTiming,
};
pub use versioned::read_versioned;

//! The files that a sweep publishes, and the summary that the user reads.

mod collect;
pub mod csv;
mod dispatch;
mod folders;
mod header;
pub(super) mod messages;
mod shipment;

pub use collect::SweepOutputs;

//! The files that a kernel target publishes, and the summary that the user reads.

mod collect;
pub mod csv;
mod dispatch;
mod folders;
mod header;
mod shipment;
mod summary;

pub use collect::SweepOutputs;

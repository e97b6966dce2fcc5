//! Worker processes, which compile and launch kernels so that the scheduler never loads a driver.
//!
//! `server` is the worker's side, and `client` is the scheduler's. The two share only a byte
//! stream, which `protocol` describes, so a worker can run on another machine.

mod client;
mod protocol;
mod server;
pub(crate) mod timing_lock;
mod waits;

pub use client::handle::{Launcher, Worker};
pub use client::pool::{GivenUp, Lease, Pool};
pub use client::relay::relay;
pub use protocol::{Coverage, Inventory, Launched};
pub use server::serve::serve;
pub use waits::report_waits;

pub use crate::model::measurement::{ProcessorTime, Samples, Timed};
pub use crate::model::sampling;

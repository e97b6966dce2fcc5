//! Worker processes, which compile and launch so that the scheduler never loads a driver.
//!
//! [`serve`] is the worker's side; [`Pool`] and [`Worker`] are the scheduler's. They share only a
//! byte stream, so a worker can be on another machine.

mod bench;
mod crew;
mod folder;
mod handle;
mod pool;
mod processor;
mod protocol;
mod relay;
mod sampling;
mod serve;
mod watchdog;

pub use handle::{Launcher, Worker};
pub use pool::{Lease, Pool};
pub use processor::ProcessorTime;
pub use protocol::{Inventory, Launched, Samples};
pub use relay::relay;
pub use serve::serve;

//! The scheduler's side: starts workers, sends them work, and decides who is to blame when one dies.

pub(super) mod handle;
pub(super) mod pool;
pub(super) mod relay;
mod remote;
mod ship;
mod types;

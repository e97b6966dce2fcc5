//! The worker's side: launches and times jobs on a back end, and checks what they did to memory.

mod batch;
mod checked;
mod compile_only;
mod energy;
mod folder;
mod guarded;
mod local_memory;
mod open_device;
mod originals;
mod output;
mod prepared;
mod processor;
mod relaunch;
pub(super) mod serve;
mod stopwatch;
#[cfg(test)]
mod tests;
mod watchdog;

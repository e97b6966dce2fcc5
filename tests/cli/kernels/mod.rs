//! Kernel targets: sweeps, drivers, the registry and the library.

mod conditions;
mod drivers;
mod gemm_property;
mod includes;
mod library;
mod memory;
mod operations;
mod packs;
pub mod registry;
mod sanitize;
mod signatures;
mod sweeps;
mod timing;

//! Kernel targets: sweeps, drivers, the registry and the library.

mod arguments;
mod array_files;
mod baselines;
mod build;
mod conditions;
mod contractions;
mod cuda;
mod cuda_machine;
mod cuda_sources;
mod cuda_variants;
mod drivers;
mod edit_loop;
mod gemm_property;
mod includes;
mod layouts;
mod library;
mod memory;
mod operations;
mod packs;
mod references;
pub mod registry;
mod sanitize;
mod sequences;
mod signatures;
mod sweeps;
mod timing;
mod triton;

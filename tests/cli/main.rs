//! The real binary, driven in temporary folders. Kernels run on the CPU's OpenCL device.

mod browser;
mod fixture;
mod pipeline;
mod server;

mod cache;
mod ck;
mod ck_with;
mod commands;
mod compare;
mod concurrency;
mod disk;
mod drivers;
mod errors;
mod examples;
mod fetch;
mod gemm_property;
mod incremental;
mod keys;
mod kills;
mod library;
mod operations;
mod publishing;
mod replay;
mod report;
mod samples;
mod sanitize;
mod shared_cache;
mod sweeps;
mod t1;
mod tensile;
mod tensile_corpus;
mod verify;

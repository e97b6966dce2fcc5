//! The real binary, driven in temporary folders. Kernels run on the CPU's OpenCL device.

mod fixture;
mod pipeline;
mod server;

mod cache;
mod commands;
mod compare;
mod concurrency;
mod disk;
mod fetch;
mod kills;
mod library;
mod publishing;
mod replay;
mod sanitize;
mod shared_cache;
mod t1;
mod verify;

//! The CUDA back end. NVRTC compiles, and the driver's API launches. Both are loaded at run time.
#![expect(unsafe_code, reason = "NVRTC and the driver are C libraries")]

pub(crate) mod c_library;
pub(crate) mod compile;
pub(crate) mod devices;
mod driver;
mod graph;
mod helpers;
mod launch;
pub(crate) mod nvcc;
pub(crate) mod nvrtc;
pub(crate) mod session;
mod signature;
pub(crate) mod toolkit;
pub mod triton;

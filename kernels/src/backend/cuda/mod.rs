//! The CUDA back end. NVRTC compiles, and the driver's API launches. Both are loaded at run time.
#![expect(unsafe_code, reason = "NVRTC and the driver are C libraries")]

pub(crate) mod compile;
mod devices;
mod driver;
mod launch;
mod nvrtc;
pub(crate) mod session;
mod signature;
mod toolkit;

//! The OpenCL back end. A kernel can corrupt the process that launches it, so the `graphrun`
//! command uses this code only inside workers.
#![expect(unsafe_code, reason = "opencl3 marks the calls that take raw memory as unsafe")]

pub(crate) mod commands;
pub(crate) mod compile;
pub(crate) mod devices;
mod driver;
mod launch;
mod log;
mod memory;
mod nvidia;
mod oclgrind;
mod pocl;
mod private_cache;
pub(crate) mod session;
pub(crate) mod type_probe;

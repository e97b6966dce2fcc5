//! The back ends, which are the only code that calls a driver. Each one is a folder that implements
//! the two traits of [`traits`].

pub(crate) mod opencl;
pub(crate) mod traits;

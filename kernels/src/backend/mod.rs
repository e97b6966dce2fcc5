//! The back ends, which are the only code that calls a driver. `opencl` and `cuda` each implement
//! the two traits of [`traits`].

mod code;
pub(crate) mod cuda;
#[cfg(test)]
pub(crate) mod fake;
mod foreign;
pub(crate) mod nvidia;
pub(crate) mod opencl;
pub(crate) mod traits;
pub(crate) mod variables;

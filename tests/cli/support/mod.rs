//! What the tests share: temporary projects, sample kernels, a server and a browser.

pub mod browser;
mod cuda;
pub mod fixture;
#[path = "../../../kernels/src/fuzz.rs"]
pub mod fuzz;
mod keys;
pub mod pipeline;
pub mod samples;
pub mod server;
pub mod toolchain;

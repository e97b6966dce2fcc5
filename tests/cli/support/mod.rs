//! What the tests share: temporary projects, sample kernels, a server and a browser.

pub mod browser;
pub mod fixture;
pub mod pipeline;
pub mod samples;
pub mod server;

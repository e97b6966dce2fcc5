//! OpenCL programs through a persistent cache, isolated launches, and graphrun's kernel library.

mod device;
mod element;
mod job;
pub mod library;

pub use device::{Device, DeviceKind};
pub use element::{Element, Scalar};
pub use job::{Access, Argument, Launch, Layout, Tolerance};

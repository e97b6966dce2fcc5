//! OpenCL programs through a persistent cache, isolated launches, and graphrun's kernel library.

mod compare;
mod device;
mod driver;
mod element;
mod fault;
mod job;
pub mod library;
mod program;
mod quiet;
mod source;
mod system;
pub mod worker;

pub use compare::{Expectation, Values, Verdict};
pub use device::{Device, DeviceKind};
pub use element::{Element, Scalar};
pub use fault::{Fault, Status, Trouble};
pub use job::{Access, Argument, Buffer, Job, Launch, Layout, Timing, Tolerance};
pub use program::{Binary, Built, Program, Signature};
pub use quiet::Quiet;
pub use source::{Source, SourceFiles, tidy_path};
pub use system::{end_when_interrupted, end_with_parent};

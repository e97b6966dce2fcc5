//! OpenCL kernels by name, through graphrun's persistent cache of program binaries.
//!
//! ```no_run
//! use graphrun_kernels::{BuildOptions, Registry, default_context};
//!
//! let registry = Registry::builder().folder("cl").pack("app.pack").open(default_context()?)?;
//! let kernel = registry.kernel("saxpy", &BuildOptions::new().define("UNROLL", 4))?;
//! // Launch it with `opencl3`, on a queue of `registry.context()`.
//! # Ok::<(), anyhow::Error>(())
//! ```
//!
//! The example `by_name` is a whole program.
//!
//! The interface of this crate is what its documentation shows, and later releases keep it. All
//! that is marked `#[doc(hidden)]` is the plumbing of the `graphrun` command: it is not an
//! interface, and changes without notice.

mod compare;
mod device;
mod driver;
mod element;
mod fault;
#[cfg(test)]
mod fuzz;
mod job;
#[doc(hidden)]
pub mod library;
mod program;
mod quiet;
mod registry;
mod source;
mod stored;
mod system;
#[doc(hidden)]
pub mod worker;

/// The version of the OpenCL bindings whose types this crate takes and gives.
pub use opencl3;
pub use registry::{BuildOptions, Registry, RegistryBuilder, default_context};

#[doc(hidden)]
pub use {
    compare::{Expectation, Values, Verdict},
    device::{Device, DeviceKind},
    element::{Element, Scalar},
    fault::{Fault, Status, Trouble},
    job::{Access, Argument, Buffer, Job, Launch, Layout, Timing, Tolerance},
    program::{Binary, Built, Program, Signature, reads_files},
    quiet::Quiet,
    registry::{Index, Offer, Pack, Packs},
    source::{BUNDLED, Source, SourceFiles, WithLibrary, tidy_path},
    stored::{Compilation, Compiled, build_node},
    system::{end_when_interrupted, end_with_parent},
};

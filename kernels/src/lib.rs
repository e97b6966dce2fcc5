//! Gives an application OpenCL kernels by name, through graphrun's persistent cache of program
//! binaries.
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
//! The example `by_name` in this crate is a complete program.
//!
//! The interface of this crate is what its documentation shows, and later releases keep it. Items
//! marked `#[doc(hidden)]` are internals of the `graphrun` command, and change without notice.

mod backend;
#[cfg(test)]
mod fuzz;
#[doc(hidden)]
pub mod library;
mod model;
mod registry;
mod source;
mod system;
#[doc(hidden)]
pub mod worker;

/// The version of the OpenCL bindings whose types this crate takes and returns.
pub use opencl3;
pub use registry::application::{Registry, RegistryBuilder, default_context};
pub use registry::options::BuildOptions;
pub use registry::winner::{Winner, WinnerLaunch};

#[doc(hidden)]
pub use {
    backend::variables::driver_variable_prefixes,
    model::argument::{Access, Argument, Buffer, ImageFormat, Layout, Sampler, Storage},
    model::compare::{Comparison, Expectation, Values, Zeros},
    model::compare_items::Items,
    model::data_type::{DataType, Field, Part},
    model::device::{Device, DeviceKind},
    model::element::{Element, Scalar},
    model::fault::{DeviceError, Fault, Status},
    model::job::{Job, Launch, LocalPoison, Timing},
    model::language::Language,
    model::measurement::{
        ENERGY, MEASUREMENTS, Measurements, RESOURCES, SPILL_BYTES, TIME_MS, WORST_ERROR,
        is_measurement,
    },
    model::options::{reads_files, split_options, unquote},
    model::program::{Binary, Built, Program},
    model::shipped::{ShippedLaunch, ShippedWinner, ShippedWinners},
    model::signature::{ProgramTypes, Signature},
    model::source::Source,
    model::tolerance::Tolerance,
    model::type_layout::{DeclaredType, DeclaredTypes, TypeLayout},
    registry::index::{Definition, Index},
    registry::pack::{Pack, Packs},
    registry::stored::{Compilation, Compiled, build_node},
    registry::types::declared_types,
    source::bundled::{BUNDLED, WithBundled},
    source::code_key::CodeKey,
    source::files::{SourceFiles, tidy_path},
    source::header_search::HeaderSearch,
    system::{end_when_interrupted, end_with_parent},
    worker::timing_lock::TimingLock,
};

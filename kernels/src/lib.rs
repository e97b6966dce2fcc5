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
//! Applications can rely on [`Registry`], [`RegistryBuilder`], [`BuildOptions`], [`Shipped`],
//! [`Value`], [`Winner`], [`default_context`] and [`opencl3`]. The other items serve the `graphrun` command, and change
//! without notice.

mod backend;
#[cfg(test)]
mod fuzz;
pub mod library;
mod model;
mod registry;
mod source;
mod system;
pub mod worker;

/// A variable's value: a number or a text.
pub use graphrun_tune::Value;
/// The version of the OpenCL bindings whose types this crate takes and returns.
pub use opencl3;
pub use registry::application::{Registry, RegistryBuilder, default_context};
pub use registry::options::BuildOptions;
pub use registry::shipped::Shipped;
pub use registry::winner::{Winner, WinnerLaunch};

// These items serve the command.
pub use backend::cuda::nvcc::NvccRun;
pub use backend::cuda::triton;
pub use backend::nvidia::nvml::{is_card_in_use, power_settings};
pub use backend::variables::{
    driver_settings, driver_variable_prefixes, driver_variables, is_harmless_variable,
    is_secret_variable,
};
pub use model::argument::{Access, Argument, Buffer, ImageFormat, Layout, Sampler, Storage};
pub use model::compare::{Comparison, Expectation};
pub use model::compare_items::{Items, OtherAnswer};
pub use model::data_type::{DataType, Field, Part};
pub use model::device::Device;
pub use model::dispatcher::{
    Bytes, CallerBuffer, Case, Dispatcher, Function, Region, ShippedProgram, ShippedVariant,
    TunedDevice, VariableType,
};
pub use model::element::{Element, Scalar};
pub use model::encoding;
pub use model::fault::{DeviceError, Fault, Status};
pub use model::job::{Job, Launch, Timing};
pub use model::language::{Features, Language};
pub use model::measurement::{
    ENERGY, MEASUREMENTS, Measurements, RESOURCES, SPILL_BYTES, TIME_MS, WARM_TIME_MS, WORST_ERROR,
    is_measurement,
};
pub use model::options::{USE_NVCC, USE_NVRTC, reads_files, split_options, unquote};
pub use model::program::{Binary, Built, Program};
pub use model::shipped::{ShippedLaunch, ShippedWinner, ShippedWinners};
pub use model::signature::{ProgramTypes, Signature};
pub use model::source::Source;
pub use model::staging::{Poison, Staging};
pub use model::steps::{ArgumentTerms, Command, LaunchTerms, Step, holds};
pub use model::tensor_map::TensorMap;
pub use model::tolerance::{Scaling, Tolerance};
pub use model::type_layout::DeclaredTypes;
pub use registry::first_release::{inherited_identity, note_recompiled};
pub use registry::index::{Definition, Index};
pub use registry::pack::{Pack, Packs};
pub use registry::stored::{Compilation, Compiled, build_node};
pub use registry::types::declared_types;
pub use source::bundled::{BUNDLED, WithBundled};
pub use source::code_key::CodeKey;
pub use source::files::{SourceFiles, tidy_path};
pub use source::header_search::HeaderSearch;
pub use source::prototype::{Constant, ConstantKind, Formal, Passed, Prototype};
pub use source::python::python_variables;
pub use system::{MappedFile, end_when_interrupted, end_with_parent};
pub use worker::timing_lock::TimingLock;

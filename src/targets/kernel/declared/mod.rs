//! The workload of a user's own kernel, whose sizes and arguments are formulas.

mod argument;
mod array_file;
mod file_name;
mod fill;
mod kernel;
mod launch;
mod registry;
mod sequence;
mod spec;
mod variants;
mod workload;

pub use argument::{Arg, ArgKind, BufferSpec, Initial, StorageSpec, TypeSpec};
pub use array_file::{ArrayFile, Conversion};
pub use file_name::FileName;
pub use fill::{Fill, SEED};
pub use kernel::{CheckSpec, DeclaredKernel, KernelSource, ReferenceSpec};
pub use launch::{Action, LaunchSpec, LaunchStep, Passed, Repeat, instantiate};
pub use registry::RegistryFolders;
pub use spec::{Conditional, KernelSpec, ProgramSpec};
pub use variants::reference_params;

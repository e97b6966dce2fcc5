//! The workload of a user's own kernel, whose sizes and arguments are formulas.

mod file_name;
mod kernel;
mod registry;
mod spec;
mod variants;
mod workload;

pub use file_name::FileName;
pub use kernel::{
    Arg, ArgKind, CheckSpec, DeclaredKernel, Initial, KernelSource, LaunchSpec, SEED,
};
pub use registry::RegistryFolders;
pub use spec::{Conditional, KernelSpec, ProgramSpec};

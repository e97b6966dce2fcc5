//! The workload of a user's own kernel, whose sizes and arguments are formulas.

mod argument;
mod fill;
mod kernel;
mod launch;
mod mistakes;
mod planning;
mod registry;
mod sequence;
mod spec;
mod tensor_map;
mod variants;
mod workload;

pub use argument::{
    Arg, ArgKind, BufferSpec, Initial, MOST_ELEMENTS, StorageSpec, TensorMapSpec, TypeSpec,
};
pub use fill::{Fill, SEED};
pub use kernel::{DeclaredKernel, KernelSource, ReferenceKernel, ReferenceSpec};
pub use launch::{Action, LaunchSpec, LaunchStep, Passed, Repeat, template_words};
pub use registry::RegistryFolders;
pub use spec::{BuildSpec, Conditional, KernelSpec};

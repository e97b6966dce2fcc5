//! Kernel targets, which search for the fastest correct variant of a kernel.
//!
//! - `model` is what a front end says about a target: its problems, and each variant's work.
//! - `declared` and `operation` are the two workloads that a manifest can describe: the user's own
//!   kernel, and an operation of the library.
//! - `nodes` are the cached steps that one variant goes through: build, run and validate.
//! - `runner` takes a kernel's variants through the nodes, as the sweep asks, and `audit` tries
//!   to prove its winner wrong. `baselines` adds to the finals what the winner is measured against.
//! - `recipe` joins these parts to make a target. `sanitize` runs the variants in a simulator instead.

mod audit;
mod baselines;
mod declared;
mod examiner;
mod model;
mod nodes;
mod operation;
mod prebuild;
mod recipe;
mod runner;
mod sanitize;
mod seats;
mod show;

pub use declared::{
    Action, Arg, ArgKind, BufferSpec, BuildSpec, Conditional, DeclaredKernel, Fill, Initial,
    KernelSource, KernelSpec, LaunchSpec, LaunchStep, MOST_ELEMENTS, Passed, ReferenceKernel,
    ReferenceSpec, RegistryFolders, Repeat, SEED, StorageSpec, TensorMapSpec, TypeSpec,
    template_words,
};
pub use examiner::{Examiner, Planned, Verdict};
pub use model::{
    Baseline, BaselineKind, KernelTarget, LaunchPlan, OpenVariables, Problem, Problems,
    PythonBaseline, ReferenceScript, Shippable, Variant, Variants, Work, WorkBuffer, Workload,
};
pub use nodes::compilers::EXTERNAL;
pub use operation::{
    FixedParams, LibraryKernel, Numbers, OperationProblem, Plain, Product, traced_plan,
};
pub use prebuild::BuiltVariant;
pub use sanitize::Sanitizer;
pub use show::View;

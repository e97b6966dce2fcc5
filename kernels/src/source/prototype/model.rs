//! What is known about a kernel before anything is compiled.

use anyhow::{Result, ensure};

use crate::model::argument::Access;
use crate::model::data_type::DataType;

const MOST_KERNELS: usize = 100;
const MOST_PARAMETERS: usize = 256;

/// A kernel's name and parameters, and what its body shows about its launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prototype {
    /// The function's name, with its namespaces.
    pub name: String,
    /// The folders in which its headers were found, apart from those that need no `include`.
    pub include: Vec<String>,
    /// The arguments of a C++ template: a type, or the name of one of the constants.
    pub template: Vec<String>,
    /// The parameters, in order, and then the variables that the host fills.
    pub parameters: Vec<Formal>,
    /// The names whose values are settled when the kernel is compiled.
    pub constants: Vec<Constant>,
    /// How many axes of the launch the kernel asks about.
    pub axes: usize,
    /// The size of a work-group along each axis, as an expression, if the kernel requires one.
    pub group: Vec<String>,
    /// Whether the kernel declares `extern __shared__` memory.
    pub has_dynamic_shared: bool,
}

/// A parameter of a kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Formal {
    /// The parameter's name.
    pub name: String,
    /// How the argument reaches the kernel.
    pub passed: Passed,
    /// The type of the value or of the elements, if the source tells it.
    pub kind: Option<DataType>,
    /// Whether the kernel multiplies by it, as by the width of a matrix.
    pub is_factor: bool,
}

/// How an argument reaches a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passed {
    /// By value.
    Value,
    /// As a pointer to global memory.
    Buffer(Access),
    /// As a pointer to local memory.
    Local,
    /// As an image.
    Image(Access),
    /// As a sampler.
    Sampler,
    /// In the `__constant__` variable of its name.
    Symbol,
}

/// A macro, a parameter of a template, or a `constexpr` of Triton.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constant {
    /// The constant's name.
    pub name: String,
    /// Who settles its value.
    pub kind: ConstantKind,
    /// The value that the source gives it, if any.
    pub value: Option<i64>,
}

/// Who settles a constant's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstantKind {
    /// The caller does, with a number.
    Number,
    /// The caller does, with a type. The parameters' types assume `float`.
    Type,
    /// The caller does, in the kernel's name, so it must not become a macro.
    Template,
    /// The source does.
    Fixed,
}

/// Refuses a file before the work on it grows with the product of these counts.
pub(super) fn check_counts(kernels: usize, parameters: usize) -> Result<()> {
    ensure!(kernels <= MOST_KERNELS, "it has more than {MOST_KERNELS} kernels");
    ensure!(parameters <= MOST_PARAMETERS, "a kernel has more than {MOST_PARAMETERS} parameters");
    Ok(())
}

/// How a kernel uses one of its parameters.
#[derive(Clone, Copy, Default)]
pub(super) struct Uses {
    pub reads: bool,
    pub writes: bool,
    pub multiplies: bool,
}

impl Uses {
    pub fn access(self) -> Access {
        match (self.reads, self.writes) {
            (_, false) => Access::In,
            (false, true) => Access::Out,
            (true, true) => Access::InOut,
        }
    }
}

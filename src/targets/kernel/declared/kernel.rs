//! A user's kernel as its manifest describes it, before any formula is evaluated.

use std::collections::BTreeSet;
use std::sync::Arc;

use graphrun_kernels::{Access, Element, Tolerance};

use super::{FileName, KernelSpec, RegistryFolders};
use crate::input::document::Place;
use crate::input::formula::Formula;

/// The variable that seeds random data.
pub const SEED: &str = "seed";

pub struct DeclaredKernel {
    pub common: KernelSpec,
    pub source: KernelSource,
    pub args: Vec<Arg>,
    pub launches: Vec<LaunchSpec>,
    pub checks: Vec<CheckSpec>,
}

pub enum KernelSource {
    File(FileName),
    /// The registry finds the file that defines the kernels which the target launches.
    Registry(Arc<RegistryFolders>, Place),
}

pub struct Arg {
    pub name: String,
    pub element: Element,
    pub kind: ArgKind,
}

pub enum ArgKind {
    Scalar(Formula),
    /// Local memory of this shape.
    Local(Vec<Formula>),
    /// A buffer without a shape takes the shape of its file.
    Buffer {
        shape: Option<Vec<Formula>>,
        initial: Initial,
        access: Access,
    },
}

/// What a buffer holds before the first launch.
pub enum Initial {
    Poison,
    /// Random data, seeded by the variable `seed` and the argument's name.
    Random,
    Constant(Formula),
    File(FileName),
}

pub struct LaunchSpec {
    pub entry: String,
    pub global: Vec<Formula>,
    pub local: Option<Vec<Formula>>,
    /// The launch's arguments, as positions among the target's arguments.
    pub args: Vec<usize>,
}

pub struct CheckSpec {
    /// The name of an output among the arguments.
    pub buffer: String,
    pub file: FileName,
    pub tolerance: Tolerance,
    /// Whether the user gave no tolerance, so that it follows the reference's scale.
    pub is_default: bool,
}

impl DeclaredKernel {
    /// The files of the kernel's inputs and references.
    pub fn arrays(&self) -> impl Iterator<Item = &FileName> {
        let inputs = self.args.iter().filter_map(|arg| match &arg.kind {
            ArgKind::Buffer { initial: Initial::File(file), .. } => Some(file),
            _ => None,
        });
        inputs.chain(self.checks.iter().map(|check| &check.file))
    }

    /// The formulas for the arguments and the launch sizes.
    pub(super) fn launch_formulas(&self) -> impl Iterator<Item = &Formula> {
        let mut formulas = Vec::new();
        for arg in &self.args {
            match &arg.kind {
                ArgKind::Scalar(value) => formulas.push(value),
                ArgKind::Local(shape) => formulas.extend(shape),
                ArgKind::Buffer { shape, initial, .. } => {
                    formulas.extend(shape.iter().flatten());
                    if let Initial::Constant(value) = initial {
                        formulas.push(value);
                    }
                }
            }
        }
        let sizes = self
            .launches
            .iter()
            .flat_map(|launch| launch.global.iter().chain(launch.local.iter().flatten()));
        formulas.into_iter().chain(sizes)
    }

    /// The names that any of the kernel's formulas read.
    pub fn names(&self) -> BTreeSet<&str> {
        self.launch_formulas().chain(self.common.formulas()).flat_map(Formula::names).collect()
    }
}

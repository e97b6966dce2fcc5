//! A user's kernel as a manifest or a T1 file describes it, before any formula is evaluated.

use std::collections::BTreeSet;
use std::sync::Arc;

use graphrun_kernels::Language;
use indexmap::IndexMap;

use super::{Arg, Initial, KernelSpec, LaunchStep, RegistryFolders};
use crate::input::{Place, Values};
use crate::sweep::{ArrayFile, Check, CheckSpec, FileName};
use crate::targets::judge::Judge;
use crate::targets::kernel::model::{Baseline, ReferenceScript};
use crate::targets::script::Script;

pub struct DeclaredKernel {
    pub common: KernelSpec,
    pub source: KernelSource,
    pub args: Vec<Arg>,
    pub steps: Vec<LaunchStep>,
    pub checks: Vec<CheckSpec>,
    /// Checks against data that the front end has made.
    pub given_checks: Vec<Check>,
    pub judges: Vec<Judge>,
    pub reference: Option<ReferenceSpec>,
    pub baselines: Vec<Baseline>,
    /// The launches of the baselines that have their own, by name.
    pub baseline_kernels: IndexMap<String, ReferenceKernel>,
    /// The names that the arguments and the launches read.
    pub names_read: BTreeSet<String>,
    /// Whether the user wrote the description for graphrun, and can mend what is doubtful in it.
    /// Another tool's file runs as that tool would run it.
    pub is_manifest: bool,
}

pub enum KernelSource {
    /// Files that are compiled one after the other.
    Files(Vec<FileName>),
    /// The registry finds the file that defines the kernels which the target launches.
    Registry(Arc<RegistryFolders>, Place),
}

pub enum ReferenceSpec {
    Kernel(ReferenceKernel),
    Script(ReferenceScript),
}

pub struct ReferenceKernel {
    /// The parameters' values. Those that are left out come from a variant of the target, and must
    /// not change the answer.
    pub params: Values,
    /// The reference's own source files. With none, it uses the target's.
    pub source: Vec<FileName>,
    pub language: Language,
    /// The reference's own launches. With none, it makes the target's.
    pub steps: Vec<LaunchStep>,
    pub timeout: f64,
    pub place: Place,
}

impl DeclaredKernel {
    /// The files of the kernel's inputs and references.
    pub fn arrays(&self) -> impl Iterator<Item = &ArrayFile> {
        let inputs = self.args.iter().filter_map(|arg| match &arg.as_buffer()?.initial {
            Initial::File(file) => Some(file),
            _ => None,
        });
        inputs.chain(self.checks.iter().flat_map(|check| &check.file))
    }

    pub fn scripts(&self) -> impl Iterator<Item = &Script> {
        let reference = match &self.reference {
            Some(ReferenceSpec::Script(reference)) => Some(&*reference.script),
            _ => None,
        };
        self.judges
            .iter()
            .map(|judge| &*judge.script)
            .chain(reference)
            .chain(self.baselines.iter().filter_map(Baseline::script))
    }

    /// The lists of source files that launches, the reference and baselines have of their own.
    pub fn further_sources(&self) -> impl Iterator<Item = &[FileName]> {
        let reference = match &self.reference {
            Some(ReferenceSpec::Kernel(kernel)) => Some(kernel),
            _ => None,
        };
        let others = Vec::from_iter(reference.into_iter().chain(self.baseline_kernels.values()));
        let steps = Vec::from_iter(
            [&self.steps[..]].into_iter().chain(others.iter().map(|kernel| &kernel.steps[..])),
        );
        let of_launches =
            steps.into_iter().flat_map(LaunchStep::launches).map(|launch| &launch.source[..]);
        of_launches
            .chain(others.into_iter().map(|kernel| &kernel.source[..]))
            .filter(|files| !files.is_empty())
    }
}

//! A user's kernel as its manifest describes it, before any formula is evaluated.

use std::collections::BTreeSet;
use std::sync::Arc;

use graphrun_kernels::Language;

use super::launch::template_words;
use super::{Arg, Initial, KernelSpec, LaunchSpec, LaunchStep, RegistryFolders};
use crate::input::document::Place;
use crate::input::formula::Formula;
use crate::input::values::Values;
use crate::sweep::{ArrayFile, CheckSpec, FileName};
use crate::targets::judge::Judge;
use crate::targets::script::Script;

pub struct DeclaredKernel {
    pub common: KernelSpec,
    pub source: KernelSource,
    pub args: Vec<Arg>,
    pub steps: Vec<LaunchStep>,
    pub checks: Vec<CheckSpec>,
    pub judges: Vec<Judge>,
    pub reference: Option<ReferenceSpec>,
}

pub enum KernelSource {
    /// Files that are compiled one after the other.
    Files(Vec<FileName>),
    /// The registry finds the file that defines the kernels which the target launches.
    Registry(Arc<RegistryFolders>, Place),
}

pub enum ReferenceSpec {
    Kernel {
        /// The parameters' values. Those that are left out come from a variant of the target.
        params: Values,
        /// The reference's own source files. With none, it uses the target's.
        source: Vec<FileName>,
        language: Language,
        /// The reference's own launches. With none, it makes the target's.
        steps: Vec<LaunchStep>,
        timeout: f64,
        place: Place,
    },
    Script(Arc<Script>),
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
            Some(ReferenceSpec::Script(script)) => Some(&**script),
            _ => None,
        };
        self.judges.iter().map(|judge| &*judge.script).chain(reference)
    }

    /// The reference's own source files and launches.
    fn reference_parts(&self) -> (&[FileName], &[LaunchStep]) {
        match &self.reference {
            Some(ReferenceSpec::Kernel { source, steps, .. }) => (source, steps),
            _ => (&[], &[]),
        }
    }

    /// Every launch that is written in the target or its reference.
    pub(super) fn launches(&self) -> Vec<&LaunchSpec> {
        [LaunchStep::launches(&self.steps), LaunchStep::launches(self.reference_parts().1)].concat()
    }

    /// The lists of source files that launches and the reference have of their own.
    pub fn further_sources(&self) -> impl Iterator<Item = &[FileName]> {
        let of_launches = self.launches().into_iter().map(|launch| &launch.source[..]);
        of_launches.chain([self.reference_parts().0]).filter(|files| !files.is_empty())
    }

    /// The names that the arguments and the launches read.
    pub(super) fn launch_names(&self) -> impl Iterator<Item = &str> {
        let steps = self.steps.iter().chain(self.reference_parts().1);
        let formulas =
            self.args.iter().flat_map(Arg::formulas).chain(steps.flat_map(LaunchStep::formulas));
        let in_entries =
            self.launches().into_iter().flat_map(|launch| template_words(&launch.entry));
        formulas.flat_map(Formula::names).chain(in_entries)
    }

    /// The names that any of the kernel's formulas read.
    pub fn names(&self) -> BTreeSet<&str> {
        self.launch_names().chain(self.common.formulas().flat_map(Formula::names)).collect()
    }
}

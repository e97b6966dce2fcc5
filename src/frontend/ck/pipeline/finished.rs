//! Takes one variant of a program through all its stages, and tells its own faults from other errors.

use anyhow::{Error, Result};
use graphrun_graph::Pending;
use graphrun_kernels::{Fault, Status};

use super::compare::weakness;
use super::run::Execution;
use super::state::Pipeline;
use super::timing::Sampling;
use super::validate::{Validation, ValidationReport};
use crate::action::Tree;
use crate::frontend::ck::program::threshold;
use crate::input::{Assignments, Exit, Values};
use crate::recipe::Listing;
use crate::sweep::{CheckTests, catch_fault, fault};

/// A run that has passed its checks.
#[derive(Clone)]
pub struct FinishedRun<'a> {
    pub pipeline: Pipeline<'a>,
    /// The tree before the run.
    pub built: Tree,
    pub run: Execution<'a>,
    pub report: ValidationReport,
}

/// Gives a variant this status for an error that is its own.
fn blame(status: Status) -> impl Fn(Error) -> Error {
    move |error| {
        if error.is::<Pending>() || Exit::of(&error) != Exit::Failed {
            return error;
        }
        let timed_out =
            error.downcast_ref().is_some_and(|fault: &Fault| fault.status == Status::Timeout);
        fault(if timed_out { Status::Timeout } else { status }, format!("{error:#}"))
    }
}

impl FinishedRun<'_> {
    /// Checks the outputs of another run of this variant. A wrong answer is a fault.
    pub fn check_other_run(&self, outputs: &Listing) -> Result<()> {
        self.pipeline
            .check_other_run(&self.run, &self.report, outputs)
            .map_err(blame(Status::Wrong))
    }

    pub fn test_checks(&self) -> Result<CheckTests> {
        // A hook has its own idea of what is close enough.
        let threshold = threshold(&self.pipeline.variables)?.filter(|_| self.run.checker.is_none());
        let ValidationReport { files, answers, .. } = &self.report;
        let checked = files.iter().zip(answers).filter(|_| self.report.is_checked());
        Ok(checked.map(|(name, answer)| weakness(name, answer, threshold)).collect())
    }
}

impl<'a> Pipeline<'a> {
    pub fn built(mut self) -> Result<Self> {
        self.checked_files().iter().for_each(|name| self.remove_leftover(name));
        self.build().map_err(blame(Status::Compile))?;
        Ok(self)
    }

    /// Like [`Self::finished`], for the program with the user's `--set`. Only the program's own
    /// defaults give a reference unasked, since another value may just be a wrong variant.
    pub fn finished_as_set(self, sampling: &Sampling) -> Result<FinishedRun<'a>> {
        let (overrides, options) = (self.overrides(), &self.program.choices.ck);
        let is_unchecked = self.checked_files().is_empty() || options.skip_output_validation;
        if overrides.is_empty() || is_unchecked || options.record || self.references(None)?.exist()
        {
            return self.finished(sampling, None);
        }
        let mut set = Assignments::default();
        let kept = self.invocation.set.iter().filter(|(name, _)| !overrides.contains_key(name));
        kept.cloned().for_each(|(name, value)| set.push(name, value));
        let invocation = self.program.invocation(self.repositories, set, &Values::new())?;
        let usual = Self::of(self.cx, self.program, self.repositories, invocation)?;
        let references = usual.references(None)?;
        let once = Sampling { repeats: Some(1), ..Sampling::default() };
        let has_default = references.exist() || catch_fault(usual.finished(&once, None))?.is_ok();

        let mut pipeline = self.built()?;
        let built = pipeline.tree.clone();
        let run = pipeline.run(sampling).map_err(blame(Status::Crash))?;
        let mut plain = ValidationReport { references, ..ValidationReport::default() };
        // A variable of the build chooses how the work is done. One of the run may choose the work.
        let macros = &pipeline.program.meta.build_compiler_vars;
        let must_agree = overrides.keys().all(|name| macros.contains_key(name));
        if has_default {
            match catch_fault(pipeline.validate(&run, Some(&plain)).map_err(blame(Status::Wrong)))?
            {
                Ok(report) => return Ok(FinishedRun { pipeline, built, run, report }),
                Err(Fault { status, log }) if must_agree => return Err(fault(status, log)),
                Err(_) => {}
            }
        }
        plain.validation = Validation::Differs;
        let report = pipeline.validate(&run, Some(&plain)).map_err(blame(Status::Wrong))?;
        let report = ValidationReport { validation: Validation::Differs, ..report };
        Ok(FinishedRun { pipeline, built, run, report })
    }

    /// Builds, runs and validates the program. A variant must give the answer of the `plain` one.
    pub fn finished(
        self,
        sampling: &Sampling,
        plain: Option<&FinishedRun>,
    ) -> Result<FinishedRun<'a>> {
        let mut pipeline = self.built()?;
        let (built, references) = (pipeline.tree.clone(), plain.map(|plain| &plain.report));
        let run = pipeline.run(sampling).map_err(blame(Status::Crash))?;
        let report = pipeline.validate(&run, references).map_err(blame(Status::Wrong))?;
        Ok(FinishedRun { pipeline, built, run, report })
    }
}

//! Takes one variant of a program through all its stages, and tells its own faults from other errors.

use anyhow::{Error, Result};
use graphrun_graph::Pending;
use graphrun_kernels::{Fault, Status};

use super::run::Execution;
use super::state::Pipeline;
use super::timing::Sampling;
use super::validate::ValidationReport;
use crate::action::Tree;
use crate::input::Exit;
use crate::sweep::fault;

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

impl<'a> Pipeline<'a> {
    pub fn built(mut self) -> Result<Self> {
        self.checked_files().iter().for_each(|name| self.remove_leftover(name));
        self.build().map_err(blame(Status::Compile))?;
        Ok(self)
    }

    /// Builds, runs and validates the program. A variant must give the answer of the `plain` one.
    pub fn finished(
        self,
        sampling: &Sampling,
        plain: Option<&FinishedRun>,
    ) -> Result<FinishedRun<'a>> {
        let mut pipeline = self.built()?;
        let (built, references) =
            (pipeline.tree.clone(), plain.map(|plain| &plain.report.references));
        let run = pipeline.run(sampling).map_err(blame(Status::Crash))?;
        let report = pipeline.validate(&run, references).map_err(blame(Status::Wrong))?;
        Ok(FinishedRun { pipeline, built, run, report })
    }
}

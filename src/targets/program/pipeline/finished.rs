//! Takes one variant of a program through all its stages.

use anyhow::Result;
use graphrun_graph::Pending;
use graphrun_kernels::{Fault, Status};

use super::run::Execution;
use super::state::Pipeline;
use super::validate::ValidationReport;
use crate::input::error::Exit;
use crate::input::values::Values;
use crate::recipe::context::Context;
use crate::targets::program::ck::dependency::dependencies;
use crate::targets::program::ck_program::{CkProgram, threshold};
use crate::targets::program::providers::resolve::resolve;
use crate::targets::program::stage::failure::CommandFailure;
use crate::targets::program::stage::tree::Tree;

/// A run that has passed its checks.
pub struct FinishedRun<'a> {
    pub pipeline: Pipeline<'a>,
    /// The tree before the run.
    pub built: Tree,
    pub run: Execution<'a>,
    pub report: ValidationReport,
}

/// An error, with the status that it gives a trial if it is the variant's own.
pub struct RunFailure {
    pub error: anyhow::Error,
    status: Option<Status>,
}

impl From<anyhow::Error> for RunFailure {
    fn from(error: anyhow::Error) -> Self {
        Self { error, status: None }
    }
}

impl RunFailure {
    fn in_stage(status: Status) -> impl Fn(anyhow::Error) -> Self {
        move |error| {
            let is_own = !error.is::<Pending>() && Exit::of(&error) == Exit::Failed;
            let timed_out = error.downcast_ref::<CommandFailure>().is_some_and(|own| own.timed_out);
            let status = if timed_out { Status::Timeout } else { status };
            Self { error, status: is_own.then_some(status) }
        }
    }

    pub fn into_fault(self) -> Result<Fault> {
        match self.status {
            Some(status) => Ok(Fault::new(status, format!("{:#}", self.error))),
            None => Err(self.error),
        }
    }
}

impl CkProgram {
    /// Builds a variant, and hands it to `then`.
    pub fn build_variant<T>(
        &self,
        cx: &Context,
        params: &Values,
        then: impl FnOnce(Pipeline) -> Result<T, RunFailure>,
    ) -> Result<T, RunFailure> {
        let repositories = self.repositories(&cx.files)?;
        let invocation = self.variant(&cx.files, &repositories, params)?;
        threshold(&invocation.variables)?;
        let wanted = dependencies(&self.meta, invocation.name, &invocation.variables);
        let resolved = resolve(cx, &repositories, &self.providers, wanted)?;

        let mut pipeline = Pipeline::new(cx, self, &repositories, &invocation, &resolved)?;
        pipeline.build().map_err(RunFailure::in_stage(Status::Compile))?;
        then(pipeline)
    }

    /// Builds, runs and validates a variant, and hands the outcome to `then`.
    pub fn run_variant<T>(
        &self,
        cx: &Context,
        params: &Values,
        then: impl FnOnce(FinishedRun) -> Result<T>,
    ) -> Result<T, RunFailure> {
        self.build_variant(cx, params, |mut pipeline| {
            let built = pipeline.tree.clone();
            let run = pipeline.run().map_err(RunFailure::in_stage(Status::Crash))?;
            let report = pipeline.validate(&run).map_err(RunFailure::in_stage(Status::Wrong))?;
            Ok(then(FinishedRun { pipeline, built, run, report })?)
        })
    }
}

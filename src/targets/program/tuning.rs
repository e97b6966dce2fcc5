//! Tunes a CK program over the values that `--tune` lists.

use std::sync::Arc;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::{Fault, TIME_MS, Timing};
use graphrun_tune::{Parameter, Space, Value};

use super::ck_program::CkProgram;
use super::pipeline::{FinishedRun, RunFailure};
use crate::input::error::refusal;
use crate::input::values::Values;
use crate::recipe::context::Context;
use crate::recipe::target::Product;
use crate::results::statistics;
use crate::sweep::{
    self, Batch, Delivery, FailedFinalist, ProblemOf, ProblemsOf, Race, RunTrial, Runner, Settings,
    SweepTrial,
};

impl CkProgram {
    pub(super) fn space(&self) -> Result<Space> {
        let parameter = |(name, values): (&str, Value)| match values {
            _ if self.choices.set.iter().any(|(own, _)| own == name) => Err(refusal(format!(
                "--tune {name} and --set {name} both give it a value; drop one"
            ))),
            Value::List(values) if !values.is_empty() => {
                Ok(Parameter { name: name.into(), values: values.to_vec() })
            }
            _ => Err(refusal(format!(
                "--tune {name}: give a list of values, as in '{name}=[8,16]' or 'flags=[\"-O1\",\"-O3\"]'"
            ))),
        };
        let params = self.choices.ck.tune.values().map(parameter).collect::<Result<_>>()?;
        Space::new(params, &[], &|_| None).map_err(|error| refusal(format!("--tune: {error}")))
    }

    pub(super) fn tune(&self, cx: &Context) -> Result<Product> {
        let space = Arc::new(self.space()?);
        // The program runs as it is first, since that may have to record the variants' reference.
        let describe = |own: FinishedRun| {
            Ok((own.run.device_info(), own.pipeline.invocation.problem(), own.run.identity))
        };
        let (device, values, plain) =
            self.run_variant(cx, &Values::new(), describe).map_err(|failure| failure.error)?;
        // A trial already has as many samples as a finalist.
        let settings = Settings { no_finals: true, ..Settings::default() };
        let variants: Box<dyn Runner> = Box::new(CkRunner { cx, program: self, plain });
        let problem = ProblemOf::new(String::new(), values, space, variants);
        let outputs =
            sweep::run(cx, &self.place, device, &settings, |_| Ok(ProblemsOf::one(problem)))?;
        let winner = outputs.results.best.first().map(|best| best.winner.params.clone());
        let publish = |own: FinishedRun| {
            own.pipeline.publish(&own.built, &own.run, &own.report, Some(&outputs))
        };
        self.run_variant(cx, &winner.unwrap_or_default(), publish).map_err(|failure| failure.error)
    }
}

struct CkRunner<'a> {
    cx: &'a Context<'a>,
    program: &'a CkProgram,
    /// The run of the program as it is, which changes with every edit that matters.
    plain: Digest,
}

impl CkRunner<'_> {
    fn measure(&self, tried: &mut SweepTrial) -> Result<Option<Fault>> {
        let params = tried.trial.params.clone();
        let note = |FinishedRun { run, report, .. }: FinishedRun| {
            let time = statistics::median(&run.samples_ms);
            tried.measurements.extend(time.map(|time| (TIME_MS.into(), time)));
            (tried.run, tried.trial.samples_ms, tried.trial.printed) =
                (Some(run.identity), run.samples_ms, run.printed);
            if report.is_checked() {
                tried.trial.validated = report.files.len();
                tried.trial.worst_error = run.checker.is_none().then_some(report.worst);
            }
            Ok(())
        };
        self.program
            .run_variant(self.cx, &params, note)
            .err()
            .map(RunFailure::into_fault)
            .transpose()
    }
}

impl Runner for CkRunner<'_> {
    /// A timing has the whole machine, so all builds run first, side by side.
    fn batch(&self, variants: Vec<Values>) -> Result<Batch<'_>> {
        let build = |params: &Values| {
            let built = self.program.build_variant(self.cx, params, |_| Ok(()));
            built.err().map(RunFailure::into_fault).transpose()
        };
        let trial = |fault: Option<Fault>| -> RunTrial<'_> {
            match fault {
                Some(fault) => Box::new(move |_, _| Ok(Some(fault.clone()))),
                None => Box::new(|tried, _| self.measure(tried)),
            }
        };
        let faults = self.cx.scope.map(&variants, usize::MAX, build)?;
        Ok(Batch { trials: faults.into_iter().map(trial).collect(), at_once: 1 })
    }

    fn race(&self, _: Vec<Values>, _: &Timing) -> Result<Result<Race, FailedFinalist>> {
        Ok(Ok(Race { samples: Vec::new(), timer_is_faulty: false }))
    }

    fn deliver(&self, winner: Values) -> Result<Result<Delivery, Fault>> {
        match self.program.run_variant(self.cx, &winner, |own| Ok(own.report.is_checked())) {
            Ok(is_checked) => Ok(Ok(Delivery { is_checked, ..Delivery::default() })),
            Err(failure) => failure.into_fault().map(Err),
        }
    }

    fn code(&self, variant: Values) -> Result<Vec<Digest>> {
        Ok(vec![self.plain, Digest::of_value(&variant)])
    }
}

//! Offers a program's variants to the sweep. Without `--tune`, the program as it is is the only one.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::Timing;
use graphrun_kernels::worker::Samples;

use super::pipeline::{Clock, FinishedRun, Pipeline, Sampling};
use crate::action::Runs;
use crate::input::Values;
use crate::sweep::{Batch, Delivery, LEAST_ROUNDS, Race, RaceResult, Runner, SweepTrial};
use crate::targets::program::timed;

#[derive(Clone, Copy)]
pub struct CkRunner<'a> {
    /// The run of the program as it is, whose answer every variant must give.
    pub plain: &'a FinishedRun<'a>,
    /// How a trial is sampled.
    pub sampling: &'a Sampling,
}

impl<'a> CkRunner<'a> {
    fn pipeline(&self, params: &Values) -> Result<Pipeline<'a>> {
        let Pipeline { cx, program, repositories, .. } = self.plain.pipeline;
        Pipeline::new(cx, program, repositories, params)
    }

    pub fn finish(&self, params: &Values, sampling: &Sampling) -> Result<FinishedRun<'a>> {
        match params.is_empty() {
            true => Ok(self.plain.clone()),
            false => self.pipeline(params)?.finished(sampling, Some(self.plain)),
        }
    }

    fn measure(&self, tried: &mut SweepTrial, slow_ms: Option<f64>) -> Result<()> {
        let sampling = Sampling { slow_ms, ..self.sampling.clone() };
        let FinishedRun { run, report, .. } = self.finish(&tried.trial.params, &sampling)?;
        timed::add_samples(tried, run.times.samples);
        (tried.run, tried.trial.printed) = (Some(run.times.node), run.printed);
        if report.is_checked() {
            tried.trial.validated = report.files.len();
            tried.trial.worst_error = run.checker.is_none().then_some(report.worst);
        }
        Ok(())
    }

    /// Races finalists whose time only their post-processing tells. Each sample is then an execution
    /// of its own, with all its stages. `trials` stands for what the finalists have read.
    fn race_whole_executions(
        &self,
        finalists: &[Values],
        trials: Digest,
        timing: &Timing,
    ) -> Result<RaceResult> {
        let mut samples = vec![Samples::default(); finalists.len()];
        for round in 1..=timing.repeats.unwrap_or(LEAST_ROUNDS) {
            let round = format!("{round} of the finals {trials:.12}");
            let sampling = Sampling { repeats: Some(1), round, ..Sampling::default() };
            for (at, params) in finalists.iter().enumerate() {
                match self.finish(params, &sampling) {
                    Ok(done) => samples[at].times_ms.extend(done.run.times.samples.times_ms),
                    Err(error) => return Ok(Err((at, error.downcast()?))),
                }
            }
        }
        Ok(Ok(Race { samples, timer_is_faulty: false }))
    }
}

impl Runner for CkRunner<'_> {
    fn batch(&self, variants: Vec<Values>) -> Result<Batch<'_>> {
        let build = |params: &Values| self.pipeline(params)?.built().map(drop);
        let cx = self.plain.pipeline.cx;
        timed::batch(cx, &variants, build, move |tried, slow_ms| self.measure(tried, slow_ms))
    }

    fn race(&self, finalists: Vec<Values>, timing: &Timing) -> Result<RaceResult> {
        let tried =
            finalists.iter().map(|params| Ok(self.finish(params, self.sampling)?.run.times));
        let tried = tried.collect::<Result<Vec<_>>>()?;
        if tried.iter().any(|times| times.clock == Clock::PostProcessing) {
            let trials = Digest::of_value(&Vec::from_iter(tried.iter().map(|times| times.node)));
            return self.race_whole_executions(&finalists, trials, timing);
        }
        let actions = tried.iter().map(|times| (times.node, times.timed.stage.action.clone()));
        let time = |at: usize, runs: &mut Runs| Ok(tried[at].timed.run(runs)?.0);
        let FinishedRun { pipeline, run, .. } = self.plain;
        timed::race(pipeline.cx, "", &Vec::from_iter(actions), (timing, run.device), time)
    }

    fn deliver(&self, winner: Values) -> Result<Delivery> {
        let winner = self.finish(&winner, self.sampling)?;
        Ok(Delivery { is_checked: winner.report.is_checked(), ..Delivery::default() })
    }

    /// The plain program's execution changes with every edit that matters.
    fn code(&self, variant: Values) -> Result<Vec<Digest>> {
        Ok(vec![self.plain.run.identity, Digest::of_value(&variant)])
    }
}

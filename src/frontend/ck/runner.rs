//! Offers a program's variants to the sweep. Without `--tune`, the program as it is is the only one.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::Timing;
use graphrun_kernels::worker::Samples;

use super::pipeline::{Clock, FinishedRun, Pipeline, Sampling};
use crate::action::Runs;
use crate::input::Values;
use crate::recipe::Listing;
use crate::sweep::{
    Batch, CheckTests, Delivery, Finding, LEAST_ROUNDS, Probe, Race, RaceResult, Runner, SweepTrial,
};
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

    fn measure(&self, tried: &mut SweepTrial, best_ms: Option<f64>) -> Result<()> {
        let sampling = Sampling { best_ms, ..self.sampling.clone() };
        let FinishedRun { run, report, .. } = self.finish(&tried.trial.params, &sampling)?;
        run.times.sampled.add_to(tried);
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
                    Ok(done) => {
                        samples[at].times_ms.extend(done.run.times.sampled.samples.times_ms)
                    }
                    Err(error) => return Ok(Err((at, error.downcast()?))),
                }
            }
        }
        Ok(Ok(Race { samples, ..Race::default() }))
    }
}

impl Runner for CkRunner<'_> {
    fn batch(&self, variants: Vec<Values>) -> Result<Batch<'_>> {
        let build = |params: &Values| self.pipeline(params)?.built().map(drop);
        let cx = self.plain.pipeline.cx;
        timed::batch(cx, &variants, build, move |tried, best_ms| self.measure(tried, best_ms))
    }

    fn race(&self, finalists: Vec<Values>, timing: &Timing) -> Result<RaceResult> {
        let finished = finalists.iter().map(|params| self.finish(params, self.sampling));
        let finished = finished.collect::<Result<Vec<_>>>()?;
        let tried = Vec::from_iter(finished.iter().map(|finalist| &finalist.run.times));
        if tried.iter().any(|times| times.clock == Clock::PostProcessing) {
            let trials = Digest::of_value(&Vec::from_iter(tried.iter().map(|times| times.node)));
            return self.race_whole_executions(&finalists, trials, timing);
        }
        let actions = tried.iter().map(|times| (times.node, times.timed.stage.action.clone()));
        let time = |at: usize, runs: &mut Runs| Ok(tried[at].timed.run(runs)?.0);
        let FinishedRun { pipeline, run, .. } = self.plain;
        let check = |at: usize, _, outputs: &Listing| finished[at].check_other_run(outputs);
        timed::race(pipeline.cx, "", &Vec::from_iter(actions), (timing, run.device), time, check)
    }

    fn test_checks(&self, variant: Values) -> Result<CheckTests> {
        self.finish(&variant, self.sampling)?.test_checks()
    }

    fn probes(&self, variant: Values) -> Result<Vec<Probe>> {
        let FinishedRun { pipeline, run, report, .. } = &self.finish(&variant, self.sampling)?;
        let applies = report.is_checked() && pipeline.direct_outputs(run).next().is_some();
        Ok(Vec::from_iter(applies.then_some(Probe::PoisonedHeap)))
    }

    fn probe(&self, variant: Values, probe: &Probe) -> Result<Finding> {
        if *probe != Probe::PoisonedHeap {
            return Ok(Finding::Dropped);
        }
        let finished = self.finish(&variant, self.sampling)?;
        let (cx, times) = (finished.pipeline.cx, &finished.run.times);
        let run = |runs: &mut Runs| Ok(times.timed.run(runs)?.0);
        let check = |_, outputs: &Listing| finished.check_other_run(outputs);
        timed::with_poisoned_heap(cx, (times.node, &times.timed.stage.action), run, check)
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

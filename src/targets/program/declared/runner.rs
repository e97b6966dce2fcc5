//! Takes a program's variants through their nodes, as a sweep asks for trials, finals and outputs.

use anyhow::{Result, anyhow};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind};
use graphrun_kernels::{Fault, Measurements, TIME_MS, Timing, WORST_ERROR};
use graphrun_tune::Space;

use super::checks::{self, Expected};
use super::nodes::{self, Made, RaceOutcome, Runnable};
use super::spec::DeclaredProgram;
use crate::input::formula::Scope;
use crate::input::values::{Values, describe};
use crate::recipe::context::Context;
use crate::recipe::files::Listing;
use crate::results::{Metrics, statistics};
use crate::sweep::{
    Batch, Delivery, FailedFinalist, OutputFile, Race, RunTrial, Runner, SweepTrial,
    reference_params,
};

pub struct ProgramRunner<'a> {
    cx: &'a Context<'a>,
    spec: &'a DeclaredProgram,
    timing: Timing,
    label: &'a str,
    scope: Scope,
    expected: Vec<Expected>,
}

impl<'a> ProgramRunner<'a> {
    /// Prepares one problem, which includes running its reference.
    pub fn new(
        cx: &'a Context<'a>,
        spec: &'a DeclaredProgram,
        timing: Timing,
        (label, vars): &'a (String, Values),
        space: &Space,
    ) -> Result<Self> {
        let scope = Scope::default().with(vars);
        let mut runner = Self { cx, spec, timing, label, scope, expected: Vec::new() };
        let mut trusted = Listing::new();
        if let Some(params) =
            spec.reference.iter().flat_map(|given| reference_params(space, given)).next()
        {
            let failure = |fault| {
                anyhow!("the reference ({}) failed: {fault}", spec.place.at("reference").line())
            };
            let (build, built) = runner.build(&params)?;
            trusted = runner
                .run(&params, build, &built.map_err(failure)?, None)?
                .1
                .map_err(failure)?
                .files;
        }
        runner.expected = checks::expected(cx, spec, vars, &trusted)?;
        Ok(runner)
    }

    fn node_name(&self, params: &Values) -> String {
        format!("{} {}", self.label, describe(params)).trim().into()
    }

    /// Returns the build node's digest, if the program has a build, and what it has made.
    fn build(&self, params: &Values) -> Result<(Option<Digest>, Result<Made, Fault>)> {
        match self.spec.build_script(&self.scope.for_variant(params))? {
            Some(script) => nodes::build(self.cx, &describe(params), &script)
                .map(|(node, made)| (Some(node), made)),
            None => Ok((None, Ok(Made::default()))),
        }
    }

    fn run(
        &self,
        params: &Values,
        build: Option<Digest>,
        built: &Made,
        slow_ms: Option<f64>,
    ) -> Result<(Digest, Result<Made, Fault>)> {
        let script = self.spec.run_script(&self.scope.for_variant(params))?;
        let runnable = Runnable::new(self.cx, self.spec, &script, &built.files)?;
        runnable.trial(&self.node_name(params), build, &self.timing, slow_ms)
    }

    fn measure(&self, tried: &mut SweepTrial, slow_ms: Option<f64>) -> Result<Option<Fault>> {
        let params = tried.trial.params.clone();
        let (build, built) = match self.build(&params)? {
            (node, Ok(built)) => (node, built),
            (_, Err(fault)) => return Ok(Some(fault)),
        };
        tried.trial.compile_ms = built.samples.times_ms.first().copied();
        let (node, ran) = self.run(&params, build, &built, slow_ms)?;
        tried.run = Some(node);
        let Made { files, log, samples, measurements } = match ran {
            Ok(ran) => ran,
            Err(fault) => return Ok(Some(fault)),
        };
        tried.trial.printed = log;
        let rules = (&self.expected[..], &self.spec.judges[..]);
        let fault = checks::check(self.cx, rules, &self.node_name(&params), (node, &files), tried)?;
        if fault.is_none() {
            let SweepTrial { trial, measurements: all, .. } = tried;
            *all = measurements;
            all.extend(statistics::median(&samples.times_ms).map(|time| (TIME_MS.into(), time)));
            all.extend(trial.worst_error.map(|error| (WORST_ERROR.into(), error)));
            (trial.samples_ms, trial.cut_short, trial.log) =
                (samples.times_ms, samples.cut_short, built.log);
            let file = |(name, content): (String, graphrun_graph::Content)| OutputFile {
                buffer: name.clone(),
                name,
                blob: content.digest,
            };
            tried.files = files.into_iter().map(file).collect();
        }
        Ok(fault)
    }
}

impl Runner for ProgramRunner<'_> {
    /// A timing has the whole machine, so all builds run first, side by side.
    fn batch(&self, variants: Vec<Values>) -> Result<Batch<'_>> {
        self.cx.scope.map(&variants, usize::MAX, |params| self.build(params).map(drop))?;
        let trial = |_| -> RunTrial<'_> { Box::new(|tried, slow_ms| self.measure(tried, slow_ms)) };
        Ok(Batch { trials: variants.iter().map(trial).collect(), at_once: 1 })
    }

    fn race(
        &self,
        finalists: Vec<Values>,
        timing: &Timing,
    ) -> Result<Result<Race, FailedFinalist>> {
        let scripts =
            finalists.iter().map(|params| self.spec.run_script(&self.scope.for_variant(params)));
        let (scripts, mut runnables) = (scripts.collect::<Result<Vec<_>>>()?, Vec::new());
        for (params, script) in finalists.iter().zip(&scripts) {
            let built = self
                .build(params)?
                .1
                .map_err(|fault| anyhow!("a finalist no longer builds:\n{fault}"))?;
            runnables.push(Runnable::new(self.cx, self.spec, script, &built.files)?);
        }
        let RaceOutcome(samples) = nodes::race(self.cx, self.label, &runnables, timing)?;
        Ok(samples.map(|samples| Race { samples, timer_is_faulty: false }))
    }

    fn deliver(&self, _winner: Values) -> Result<Result<Delivery, Fault>> {
        let (checked, unchecked): (Vec<_>, _) =
            self.spec.outputs.iter().cloned().partition(|name| self.spec.is_checked(name));
        Ok(Ok(Delivery { is_checked: !checked.is_empty(), unchecked, ..Delivery::default() }))
    }

    fn code(&self, variant: Values) -> Result<Vec<Digest>> {
        let scope = self.scope.for_variant(&variant);
        let run = self.spec.run_script(&scope)?;
        let key = Key::new(Kind::Build, "program code").text("run", run.command_line());
        let first = self.spec.build_script(&scope)?.unwrap_or(run);
        Ok(vec![first.locate(&self.cx.files, key.text("build", first.command_line()))?.1.digest()])
    }

    /// Whatever the program itself has measured is reported beside the manifest's metrics.
    fn metrics(&self, params: &Values, measurements: &Measurements) -> Result<Metrics> {
        let mut metrics =
            self.spec.common.metrics(&self.scope.for_variant(params), measurements)?;
        for (name, value) in
            measurements.iter().filter(|(name, _)| ![TIME_MS, WORST_ERROR].contains(&name.as_str()))
        {
            metrics.entry(name.clone()).or_insert(*value);
        }
        Ok(metrics)
    }

    fn unmet(&self, params: &Values, measurements: &Measurements) -> Result<Vec<String>> {
        self.spec.common.unmet(&self.scope.for_variant(params), measurements, true)
    }
}

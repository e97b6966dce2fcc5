//! Takes a program's variants through their nodes, as a sweep asks for trials, finals and outputs.

use anyhow::{Result, anyhow};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind};
use graphrun_kernels::{Fault, Measurements, TIME_MS, Timing, WORST_ERROR};
use graphrun_tune::Space;

use super::checks::{self, Expected};
use super::nodes::{Command, Made};
use super::spec::DeclaredProgram;
use crate::action::{Action, Runs};
use crate::input::formula::Scope;
use crate::input::values::{Values, describe};
use crate::recipe::context::Context;
use crate::recipe::files::Listing;
use crate::results::{Metrics, statistics};
use crate::sweep::{
    Batch, Delivery, FailedFinalist, OutputFile, Race, RunTrial, Runner, SweepTrial,
    reference_params,
};
use crate::targets::program::timed;
use crate::targets::script::Script;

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
            let (command, action) = runner.timed(&params, build, &built.map_err(failure)?)?;
            trusted =
                command.trial(&action, &runner.timing, None)?.1.map_err(failure)?.changes.written;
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
            Some(script) => {
                let (node, made) = self.command(script).build(&describe(params))?;
                Ok((Some(node), made))
            }
            None => Ok((None, Ok(Made::default()))),
        }
    }

    fn command(&self, script: Script) -> Command<'a> {
        Command { cx: self.cx, spec: self.spec, script }
    }

    /// The command that is timed, and its action on what the node `build` has made.
    fn timed(
        &self,
        params: &Values,
        build: Option<Digest>,
        built: &Made,
    ) -> Result<(Command<'a>, Action)> {
        let command = self.command(self.spec.run_script(&self.scope.for_variant(params))?);
        let mut action = command.run_action(&self.node_name(params), built, &self.timing)?;
        action.after.extend(build);
        Ok((command, action))
    }

    fn measure(&self, tried: &mut SweepTrial, slow_ms: Option<f64>) -> Result<Option<Fault>> {
        let params = tried.trial.params.clone();
        let (build, built) = match self.build(&params)? {
            (node, Ok(built)) => (node, built),
            (_, Err(fault)) => return Ok(Some(fault)),
        };
        tried.trial.compile_ms = built.samples.times_ms.first().copied();
        let (command, action) = self.timed(&params, build, &built)?;
        let (node, ran) = command.trial(&action, &self.timing, slow_ms)?;
        tried.run = Some(node);
        let Made { changes, log, samples, measurements } = match ran {
            Ok(ran) => ran,
            Err(fault) => return Ok(Some(fault)),
        };
        let files = changes.written;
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
        let (mut commands, mut actions) = (Vec::new(), Vec::new());
        for params in &finalists {
            let (build, built) = self.build(params)?;
            let built = built.map_err(|fault| anyhow!("a finalist no longer builds:\n{fault}"))?;
            let (command, action) = self.timed(params, build, &built)?;
            actions.push((command.trial(&action, &self.timing, None)?.0, action));
            commands.push(command);
        }
        let time = |at: usize, runs: &mut Runs| Ok(commands[at].run(runs)?.0);
        timed::race(self.cx, self.label, &actions, (timing, None), time)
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
        let first = self.command(self.spec.build_script(&scope)?.unwrap_or(run));
        let action = first.script.action(&self.cx.files, key, first.inputs()?)?;
        Ok(vec![action.declared_key(&self.cx.files)?.digest()])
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

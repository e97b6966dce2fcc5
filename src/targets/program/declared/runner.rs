//! Takes a program's variants through their nodes, as a sweep asks for trials, finals and outputs.

use anyhow::{Error, Result, anyhow};
use graphrun_cache::Digest;
use graphrun_graph::{Content, Key, Kind};
use graphrun_kernels::{Fault, Measurements, TIME_MS, Timing, WORST_ERROR};
use graphrun_tune::Space;

use super::checks::{self, Expected};
use super::nodes::{Command, Made};
use super::spec::DeclaredProgram;
use crate::action::{Action, Runs};
use crate::input::{Scope, Values, describe};
use crate::recipe::{Context, Listing};
use crate::results::Metrics;
use crate::sweep::{Batch, Delivery, OutputFile, RaceResult, Runner, SweepTrial, reference_params};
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
        let reference =
            spec.reference.iter().flat_map(|given| reference_params(space, given)).next();
        let failure = |error: Error| match error.is::<Fault>() {
            true => {
                anyhow!("the reference ({}) failed: {error}", spec.place.at("reference").line())
            }
            false => error,
        };
        let trusted =
            reference.map(|params| runner.outputs(&params)).transpose().map_err(failure)?;
        runner.expected = checks::expected(cx, spec, vars, &trusted.unwrap_or_default())?;
        Ok(runner)
    }

    /// Returns the build node's digest, if the program has a build, and what it has made.
    fn build(&self, params: &Values) -> Result<(Option<Digest>, Made)> {
        let Some(script) = self.spec.build_script(&self.scope.for_variant(params))? else {
            return Ok(Default::default());
        };
        let (node, made) = self.command(script).build(&describe(params))?;
        Ok((Some(node), made?))
    }

    fn command(&self, script: Script) -> Command<'a> {
        Command { cx: self.cx, spec: self.spec, script }
    }

    /// Builds a variant. Returns what the build has made, the command that is timed, and its action.
    fn timed(&self, params: &Values) -> Result<(Made, Command<'a>, Action)> {
        let (build, built) = self.build(params)?;
        let command = self.command(self.spec.run_script(&self.scope.for_variant(params))?);
        let name = format!("{} {}", self.label, describe(params));
        let mut action = command.run_action(name.trim(), &built, &self.timing)?;
        action.after.extend(build);
        Ok((built, command, action))
    }

    fn outputs(&self, params: &Values) -> Result<Listing> {
        let (_, command, action) = self.timed(params)?;
        let (_, ran) = command.trial(&action, &self.timing, None)?;
        Ok(ran?.changes.written)
    }

    fn measure(&self, tried: &mut SweepTrial, slow_ms: Option<f64>) -> Result<()> {
        let (built, command, action) = self.timed(&tried.trial.params)?;
        tried.trial.compile_ms = built.samples.times_ms.first().copied();
        let (node, ran) = command.trial(&action, &self.timing, slow_ms)?;
        tried.run = Some(node);
        let Made { changes, log, samples, measurements } = ran?;
        tried.trial.printed = log;
        let rules = (&self.expected[..], &self.spec.judges[..]);
        checks::check(self.cx, rules, &action.name, (node, &changes.written), tried)?;

        (tried.measurements, tried.trial.log) = (measurements, built.log);
        timed::add_samples(tried, samples);
        tried.measurements.extend(tried.trial.worst_error.map(|error| (WORST_ERROR.into(), error)));
        let file = |(name, content): (String, Content)| OutputFile {
            buffer: name.clone(),
            name,
            blob: content.digest,
        };
        tried.files = changes.written.into_iter().map(file).collect();
        Ok(())
    }
}

impl Runner for ProgramRunner<'_> {
    fn batch(&self, variants: Vec<Values>) -> Result<Batch<'_>> {
        let build = |params: &Values| self.build(params).map(drop);
        timed::batch(self.cx, &variants, build, move |tried, slow_ms| self.measure(tried, slow_ms))
    }

    fn race(&self, finalists: Vec<Values>, timing: &Timing) -> Result<RaceResult> {
        let (mut commands, mut actions) = (Vec::new(), Vec::new());
        for params in &finalists {
            let (_, command, action) = self.timed(params)?;
            actions.push((command.trial(&action, &self.timing, None)?.0, action));
            commands.push(command);
        }
        let time = |at: usize, runs: &mut Runs| Ok(commands[at].run(runs)?.0);
        timed::race(self.cx, self.label, &actions, (timing, None), time)
    }

    fn deliver(&self, _winner: Values) -> Result<Delivery> {
        let (checked, unchecked): (Vec<_>, _) =
            self.spec.outputs.iter().cloned().partition(|name| self.spec.is_checked(name));
        Ok(Delivery { is_checked: !checked.is_empty(), unchecked, ..Delivery::default() })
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

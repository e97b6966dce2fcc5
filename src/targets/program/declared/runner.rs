//! Takes a program's variants through their nodes, as a sweep asks for trials, finals and outputs.

use anyhow::{Error, Result, anyhow};
use graphrun_cache::Digest;
use graphrun_graph::{Content, Key, Kind};
use graphrun_kernels::{Fault, Measurements, TIME_MS, Timing, WORST_ERROR};
use graphrun_tune::Space;

use super::checks::{self, Checks};
use super::nodes::{Built, Command, Tried};
use super::spec::WholeProgram;
use crate::action::{Action, Runs};
use crate::input::{Scope, Values, describe};
use crate::recipe::{Context, Listing};
use crate::results::{Metrics, Referee};
use crate::sweep::{
    BaselineSamples, Batch, CheckTests, Delivery, Finding, OutputFile, Probe, RaceResult, Runner,
    SweepTrial, blame_baseline, catch_fault, fault, reference_params,
};
use crate::targets::program::timed;
use crate::targets::script::Script;

pub struct WholeProgramRunner<'a> {
    cx: &'a Context<'a>,
    spec: &'a WholeProgram,
    timing: Timing,
    label: &'a str,
    scope: Scope,
    checks: Checks<'a>,
    /// Each baseline's name and all its parameters.
    baselines: Vec<(&'a String, Values)>,
}

impl<'a> WholeProgramRunner<'a> {
    /// Prepares one problem, which includes running its reference.
    pub fn new(
        cx: &'a Context<'a>,
        spec: &'a WholeProgram,
        timing: Timing,
        (label, vars): &'a (String, Values),
        space: &Space,
    ) -> Result<Self> {
        let scope = Scope::default().with(vars);
        let checks = Checks { cx, expected: Vec::new(), judges: &spec.judges };
        // A verification compares no times.
        let baselines = spec.baselines.iter().filter(|_| cx.run.winners.is_none());
        let baselines = baselines
            .filter_map(|(name, given)| {
                Some((name, reference_params(space, given).into_iter().next()?))
            })
            .collect();
        let mut runner = Self { cx, spec, timing, label, scope, checks, baselines };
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
        runner.checks.expected = checks::expected(cx, spec, vars, &trusted.unwrap_or_default())?;
        Ok(runner)
    }

    /// Returns the build node's digest, if the program has a build, and what it has made.
    fn build(&self, params: &Values) -> Result<(Option<Digest>, Built)> {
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
    fn timed(&self, params: &Values) -> Result<(Built, Command<'a>, Action)> {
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
        Ok(ran?.sampled.outputs.into_iter().next().unwrap_or_default())
    }

    fn measure(&self, tried: &mut SweepTrial, best_ms: Option<f64>) -> Result<()> {
        let (built, command, action) = self.timed(&tried.trial.params)?;
        tried.trial.compile_ms = built.time_ms;
        let (node, ran) = command.trial(&action, &self.timing, best_ms)?;
        tried.run = Some(node);
        let Tried { mut sampled, log } = ran?;
        tried.trial.printed = log;
        let mut outputs = std::mem::take(&mut sampled.outputs).into_iter();
        let (first, name) = (outputs.next().unwrap_or_default(), (Kind::Validate, &*action.name));
        let compared = self.checks.check(name, node, &first)?;
        (tried.trial.validated, tried.trial.worst_error) =
            (compared.elements, compared.worst_error);
        for later in outputs {
            if let Err(Fault { status, log }) = catch_fault(self.checks.check(name, node, &later))?
            {
                return Err(fault(status, format!("in a timed run, {log}")));
            }
        }
        tried.trial.log = built.log;
        sampled.add_to(tried);
        tried.measurements.extend(tried.trial.worst_error.map(|error| (WORST_ERROR.into(), error)));
        let file = |(name, content): (String, Content)| OutputFile {
            buffer: name.clone(),
            name,
            blob: content.digest,
        };
        tried.files = first.into_iter().map(file).collect();
        Ok(())
    }
}

impl Runner for WholeProgramRunner<'_> {
    fn batch(&self, variants: Vec<Values>) -> Result<Batch<'_>> {
        let build = |params: &Values| self.build(params).map(drop);
        timed::batch(self.cx, &variants, build, move |tried, best_ms| self.measure(tried, best_ms))
    }

    fn race(&self, finalists: Vec<Values>, timing: &Timing) -> Result<RaceResult> {
        // A program may be slow to start, so its `repeats` bound the finals however few they are.
        let timing = &Timing { repeats: self.timing.repeats.or(timing.repeats), ..timing.clone() };
        let (mut commands, mut actions) = (Vec::new(), Vec::new());
        let blame =
            |at: usize, error| match at.checked_sub(finalists.len()).map(|at| self.baselines[at].0)
            {
                Some(name) => blame_baseline(name, &self.spec.place.at("baseline").at(name), error),
                None => error,
            };
        for (at, params) in
            finalists.iter().chain(self.baselines.iter().map(|(_, params)| params)).enumerate()
        {
            let (_, command, action) = self.timed(params).map_err(|error| blame(at, error))?;
            actions.push((command.trial(&action, &self.timing, None)?.0, action));
            commands.push(command);
        }
        let time = |at: usize, runs: &mut Runs| Ok(commands[at].run(runs)?.0);
        let check = |at: usize, race, outputs: &Listing| {
            self.checks.check((Kind::Validate, &actions[at].1.name), race, outputs).map(drop)
        };
        let mut race =
            match timed::race(self.cx, self.label, &actions, (timing, None), time, check)? {
                Ok(race) => race,
                Err((at, fault)) if at < finalists.len() => return Ok(Err((at, fault))),
                Err((at, fault)) => return Err(blame(at, Error::msg(fault))),
            };
        let is_checked = self.spec.outputs.iter().any(|name| self.spec.is_checked(name));
        for ((name, _), samples) in
            self.baselines.iter().zip(race.samples.split_off(finalists.len()))
        {
            race.baselines.insert(
                name.to_string(),
                BaselineSamples { times_ms: samples.times_ms, is_checked },
            );
        }
        Ok(Ok(race))
    }

    fn has_baselines(&self) -> bool {
        !self.baselines.is_empty()
    }

    fn duel(&self, old: Digest, new: Values, referee: &mut Referee) -> Result<()> {
        let (_, command, action) = self.timed(&new)?;
        timed::duel(self.cx, [&action.predecessor(self.cx, old)?, &action], referee, |runs| {
            Ok(command.run(runs)?.0)
        })
    }

    fn test_checks(&self, variant: Values) -> Result<CheckTests> {
        self.checks.test(self.label, &self.outputs(&variant)?)
    }

    /// graphrun makes none of a program's data, and has checked the outputs of its timed runs.
    fn probes(&self, _variant: Values) -> Result<Vec<Probe>> {
        let is_checked = self.spec.outputs.iter().any(|name| self.spec.is_checked(name));
        Ok(Vec::from_iter(is_checked.then_some(Probe::PoisonedHeap)))
    }

    fn probe(&self, variant: Values, probe: &Probe) -> Result<Finding> {
        let (_, command, action) = self.timed(&variant)?;
        let (trial, name) =
            (command.trial(&action, &self.timing, None)?.0, (Kind::Audit, &*action.name));
        match probe {
            Probe::PoisonedHeap => timed::with_poisoned_heap(
                self.cx,
                (trial, &action),
                |runs| Ok(command.run(runs)?.0),
                |node, outputs| self.checks.check(name, node, outputs).map(drop),
            ),
            Probe::Tighter(output) => {
                let outputs = self.outputs(&variant)?;
                let checked = self.checks.tightened(output, &outputs)?.check(name, trial, &outputs);
                Ok(catch_fault(checked)?.map_or_else(Finding::Limited, |_| Finding::Passed))
            }
            _ => Ok(Finding::Dropped),
        }
    }

    fn deliver(&self, winner: Values) -> Result<Delivery> {
        let (_, command, action) = self.timed(&winner)?;
        let work = command.trial(&action, &self.timing, None)?.0;
        action.keep(self.cx, work)?;
        let (checked, unchecked): (Vec<_>, _) =
            self.spec.outputs.iter().cloned().partition(|name| self.spec.is_checked(name));
        Ok(Delivery {
            is_checked: !checked.is_empty(),
            unchecked,
            work: Some(work),
            ..Delivery::default()
        })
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

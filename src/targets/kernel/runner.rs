//! Takes a kernel's variants through their nodes, as a sweep asks for trials, finals and outputs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Result, anyhow};
use graphrun_cache::Digest;
use graphrun_kernels::worker::{GivenUp, Lease, Pool};
use graphrun_kernels::{
    HeaderSearch, Measurements, Program, RESOURCES, Status, TIME_MS, Timing, WORST_ERROR,
};

use graphrun_tune::Space;
use parking_lot::Mutex;

use super::model::{Baseline, Problem, Variant, Variants, Work};
use super::nodes::build;
use super::nodes::reference::{self, References};
use super::nodes::run::{RunOutput, RunPurpose, Runnable};
use super::nodes::same_code::rough_key;
use super::nodes::validate::validate;
use super::seats::Seats;
use crate::input::Values;
use crate::recipe::{Context, SideRecord};
use crate::results::{Metrics, Referee, excerpt};
use crate::sweep::{
    Batch, BestMs, CheckTests, Delivery, Draw, EnergyUse, Finding, KernelCode, Probe, ProblemOf,
    RaceResult, RunTrial, Runner, Settings, SweepTrial, catch_fault, fault,
};

/// The most bytes that all workers together should spend on copies of a problem's data.
const MOST_HELD_BYTES: u64 = 16 << 30;
/// The workers that keep a device busy, if others compile: while one times, these check their answers.
const LAUNCHERS: usize = 4;
/// How many lines of the compiler's warnings about a winner are shown. `results.json` has them all.
const MOST_WARNINGS: usize = 12;

pub struct KernelRunner<'a> {
    pub(super) cx: &'a Context<'a>,
    pub(super) pool: &'a Pool,
    pub(super) settings: Arc<Settings>,
    pub(super) headers: &'a HeaderSearch,
    /// The problem's label, its variables and its space.
    pub(super) label: String,
    pub(super) values: Values,
    pub(super) space: Arc<Space>,
    pub(super) baselines: &'a [Baseline],
    pub(super) variants: Box<dyn Variants + 'a>,
    pub(super) references: References,
    /// The other data of the audit, once it has started.
    pub(super) draws: OnceLock<Vec<Draw>>,
    pub(super) probe_turn: Mutex<()>,
    /// Whether a trial keeps its outputs, because the kernel has no parameters and so must win.
    is_only_variant: bool,
}

impl Runner for KernelRunner<'_> {
    fn batch(&self, variants: Vec<Values>) -> Result<Batch<'_>> {
        self.build_beside_reference(&variants)?;
        let variants = self.variants(variants)?;
        let (jobs, fitting) = (self.cx.run.jobs, self.workers_that_fit(&variants));
        let (at_once, seats) = match self.pool.compiles_apart() {
            true => (jobs, fitting.min(LAUNCHERS * self.pool.equals().len())),
            false => (fitting, fitting),
        };
        let seats = Arc::new(Seats::new(seats));
        // When memory allows only a few launches at once, every worker can still compile ahead. But
        // a driver that compiles at the launch must launch in the worker that built the program.
        if at_once < jobs && !self.pool.device().compiles_at_launch {
            self.cx.scope.map(&variants, usize::MAX, |variant| self.build_only(variant))?;
        }
        let trial = |variant: Variant| -> RunTrial<'_> {
            let seats = Arc::clone(&seats);
            Box::new(move |tried, best_ms| {
                tried.trial.params = variant.params.clone();
                let outcome = self.within_limits(&variant, tried.deadline, |lease| {
                    let runnable = self.prepare(lease, &variant)?;
                    seats.take(|| {
                        let measured = self.measure(lease, (&variant, runnable), tried, best_ms);
                        lease.give_back();
                        measured
                    })
                });
                if outcome.as_ref().is_err_and(|error| error.is::<GivenUp>()) {
                    tried.is_abandoned = true;
                    return Ok(());
                }
                if let Ok(work) = &variant.work {
                    let compile_ms =
                        |program| build::compile_ms(self.cx, program, self.pool.device());
                    tried.trial.compile_ms = work.programs.iter().map(compile_ms).sum();
                }
                outcome
            })
        };
        Ok(Batch { trials: variants.into_iter().map(trial).collect(), at_once })
    }

    fn race(&self, finalists: Vec<Values>, timing: &Timing) -> Result<RaceResult> {
        let (variants, mut lease) = (self.variants(finalists)?, self.pool.lease());
        let runnables = variants.iter().map(|variant| self.prepare_again(&mut lease, variant));
        let runnables = runnables.collect::<Result<Vec<_>>>()?;
        self.race_with_baselines(&mut lease, runnables, timing)
    }

    fn has_baselines(&self) -> bool {
        !self.baselines.is_empty()
    }

    fn duel(&self, old: Digest, new: Values, referee: &mut Referee) -> Result<()> {
        let (variant, mut lease) = (self.unchecked_variant(new)?, self.pool.lease());
        self.prepare_again(&mut lease, &variant)?.duel(
            &mut lease,
            old,
            &self.settings.timing,
            referee,
        )
    }

    fn measure_finalist(&self, finalist: Values) -> Result<Measurements> {
        if self.settings.energy != EnergyUse::Finalists {
            return Ok(Measurements::new());
        }
        let (variant, mut lease) = (self.variant(finalist)?, self.pool.lease());
        self.prepare_again(&mut lease, &variant)?.energy(&mut lease)
    }

    /// Launches the winner once more to get its outputs, and validates them.
    fn deliver(&self, winner: Values) -> Result<Delivery> {
        let (variant, mut lease) = (self.variant(winner)?, self.pool.lease());
        let runnable = self.prepare_again(&mut lease, &variant)?;
        let mut files = None;
        if !self.is_only_variant && !self.settings.timings_only {
            let (node, ran) = runnable.run(&mut lease, RunPurpose::Outputs)?;
            let ran = ran?;
            validate(&runnable, &mut lease, node, &ran)?.verdict()?;
            files = Some(ran.files);
        }
        let warnings = runnable.warnings();
        if !warnings.is_empty()
            && runnable.job.programs.iter().any(|build| self.cx.scope.has_executed(*build))
        {
            self.cx
                .warn(format!("the compiler said:\n{}", excerpt("  ", &warnings, MOST_WARNINGS)));
        }
        let work = runnable.work;
        Ok(Delivery {
            files,
            work: Some(runnable.keep()?),
            is_checked: work.checked().next().is_some(),
            unchecked: work.unchecked().map(String::from).collect(),
            // An application has no compiler for a Triton function's source.
            kernel: (!work.programs.iter().any(Program::is_triton)).then(|| KernelCode {
                programs: work.programs.clone(),
                job: work.job(Vec::new()),
                starts_as: work
                    .buffers
                    .iter()
                    .filter_map(|slot| Some((slot.buffer.name.clone(), slot.starts_as.clone()?)))
                    .collect(),
                device: self.pool.device().clone(),
            }),
        })
    }

    fn test_checks(&self, variant: Values) -> Result<CheckTests> {
        self.test_each_check(variant)
    }

    fn probes(&self, variant: Values) -> Result<Vec<Probe>> {
        self.list_probes(variant)
    }

    fn probe(&self, variant: Values, probe: &Probe) -> Result<Finding> {
        self.try_probe(variant, probe)
    }

    fn code(&self, variant: Values) -> Result<Vec<Digest>> {
        let work = self.unchecked_variant(variant)?.work;
        let programs = work.iter().flat_map(|work| &work.programs);
        Ok(programs.map(|program| rough_key(program, self.pool.device())).collect())
    }

    fn work(&self, variant: Values) -> Result<Digest> {
        let code = self.code(variant.clone())?;
        Ok(Digest::of_value(&self.variant(variant)?.work.ok().map(|work| work.job(code))))
    }

    fn metrics(&self, params: &Values, measurements: &Measurements) -> Result<Metrics> {
        let mut metrics = self.variants.metrics(params, measurements)?;
        if let Some((spec, scope)) = self.variants.formulas(params)? {
            metrics.extend(spec.metrics(&scope, measurements)?);
        }
        Ok(metrics)
    }

    fn unmet(&self, params: &Values, measurements: &Measurements) -> Result<Vec<String>> {
        let Some((spec, scope)) = self.variants.formulas(params)? else { return Ok(Vec::new()) };
        spec.unmet(&scope, measurements, true)
    }

    fn name(&self, params: &Values) -> String {
        self.variants.name(params)
    }
}

impl<'a> KernelRunner<'a> {
    /// Gives a problem the runner of its variants.
    pub fn take_over(
        problem: Problem<'a>,
        cx: &'a Context<'a>,
        pool: &'a Pool,
        (headers, baselines): (&'a HeaderSearch, &'a [Baseline]),
        settings: Arc<Settings>,
    ) -> ProblemOf<Box<dyn Runner + 'a>> {
        let (label, references) = (problem.label.clone(), References::default());
        let is_only_variant = problem.space.params().is_empty();
        let (values, space) = (problem.values.clone(), Arc::clone(&problem.space));
        // A verification compares no times.
        let baselines = if cx.run.winners.is_some() { &[] } else { baselines };
        problem.map(|variants| -> Box<dyn Runner> {
            Box::new(Self {
                cx,
                pool,
                settings,
                headers,
                label,
                values,
                space,
                baselines,
                variants,
                references,
                draws: OnceLock::new(),
                probe_turn: Mutex::new(()),
                is_only_variant,
            })
        })
    }

    /// A variant whose reference has yet to run.
    pub(super) fn unchecked_variant(&self, params: Values) -> Result<Variant> {
        let mut variant = self.variants.complete(params, self.headers, &self.cx.files)?;
        if let (Ok(work), Some(seconds)) = (&mut variant.work, self.settings.most_seconds) {
            work.timeout = work.timeout.min(seconds);
        }
        Ok(variant)
    }

    pub(super) fn variant(&self, params: Values) -> Result<Variant> {
        let mut variant = self.unchecked_variant(params)?;
        // A variant that exceeds the device is skipped, and the host may not hold its inputs either.
        if let Ok(work) = &mut variant.work
            && work.job(Vec::new()).check_limits(self.pool.device()).is_ok()
        {
            self.references.add_checks(self.cx, &self.label, work)?;
        }
        Ok(variant)
    }

    /// A reference takes a while to give its answer, so the first variants compile meanwhile.
    fn build_beside_reference(&self, variants: &[Values]) -> Result<()> {
        let is_first = self.pool.compiles_apart() && self.references.is_empty();
        let Some(first) = variants.first().filter(|_| is_first) else { return Ok(()) };
        if !self.unchecked_variant(first.clone())?.work.is_ok_and(|work| work.reference.is_some()) {
            return Ok(());
        }
        let has_answer = AtomicBool::new(false);
        let tasks = Vec::from_iter([None].into_iter().chain(variants.iter().map(Some)));
        let done = self.cx.scope.map(&tasks, usize::MAX, |task| match task {
            None => self.variant(first.clone()).map(|_| has_answer.store(true, Ordering::Relaxed)),
            Some(_) if has_answer.load(Ordering::Relaxed) => Ok(()),
            Some(params) => self.build_only(&self.unchecked_variant(Values::clone(params))?),
        });
        done.map(drop)
    }

    fn build_only(&self, variant: &Variant) -> Result<()> {
        let built =
            self.within_limits(variant, None, |lease| self.prepare(lease, variant).map(drop));
        catch_fault(built).map(drop)
    }

    fn variants(&self, all: Vec<Values>) -> Result<Vec<Variant>> {
        all.into_iter().map(|params| self.variant(params)).collect()
    }

    fn prepare<'v>(&'v self, lease: &mut Lease, variant: &'v Variant) -> Result<Runnable<'v>> {
        match &variant.work {
            Ok(work) => self.prepare_work(lease, &variant.params, work),
            Err(reason) => Err(fault(Status::Skipped, reason.clone())),
        }
    }

    pub(super) fn prepare_work<'v>(
        &'v self,
        lease: &mut Lease,
        params: &Values,
        work: &'v Work,
    ) -> Result<Runnable<'v>> {
        let (device, name) = (self.pool.device(), self.variants.name(params));
        let runnable = Runnable::prepare(self.cx, device, lease, &self.label, name, work)?;
        self.variants.check_argument_names(work, &|launch| runnable.parameter_names(launch))?;
        Ok(runnable)
    }

    pub(super) fn prepare_again<'v>(
        &'v self,
        lease: &mut Lease,
        variant: &'v Variant,
    ) -> Result<Runnable<'v>> {
        catch_fault(self.prepare(lease, variant))?
            .map_err(|fault| anyhow!("a finalist no longer builds:\n{fault}"))
    }

    /// How many workers can hold the problem's buffers at once.
    pub(super) fn workers_that_fit(&self, variants: &[Variant]) -> usize {
        let largest = variants.iter().flat_map(|variant| &variant.work).map(Work::bytes).max();
        // A worker holds each buffer on the device, on the host, and as a reference.
        let each = (largest.unwrap_or(0) as u64).saturating_mul(3).max(1);
        ((self.pool.device().global_memory / 2).min(MOST_HELD_BYTES) / each)
            .clamp(1, self.cx.run.jobs as u64) as usize
    }

    /// Does a variant's work under the budget's deadline and the limit on compiling. A build's key
    /// does not have that limit, so a record of its own remembers the variants that have passed it.
    fn within_limits(
        &self,
        variant: &Variant,
        deadline: Option<Instant>,
        work: impl FnOnce(&mut Lease) -> Result<()>,
    ) -> Result<()> {
        let mut lease = self.pool.lease();
        (lease.deadline, lease.compile_seconds) = (deadline, self.settings.compile_seconds);
        let Some((seconds, own)) = lease.compile_seconds.zip(variant.work.as_ref().ok()) else {
            return work(&mut lease);
        };
        let code =
            own.programs.iter().map(|program| rough_key(program, self.pool.device())).collect();
        let is_slow =
            SideRecord::new("slow to compile 1", Digest::of_value(&(own.job(code), seconds)));
        if self.cx.run.policy.retry_failed || is_slow.get(self.cx) != Some(true) {
            match work(&mut lease) {
                Err(error)
                    if error.is::<GivenUp>() && deadline.is_none_or(|end| Instant::now() < end) =>
                {
                    is_slow.set(self.cx, &true)?
                }
                Ok(()) if self.cx.run.policy.retry_failed => return is_slow.set(self.cx, &false),
                outcome => return outcome,
            }
        }
        Err(fault(
            Status::Timeout,
            format!(
                "the compiler ran for more than {seconds} s; raise `compile_timeout` if it needs longer"
            ),
        ))
    }

    /// Fills in the trial, as far as the variant gets.
    fn measure(
        &self,
        lease: &mut Lease,
        (variant, runnable): (&Variant, Runnable),
        evaluated: &mut SweepTrial,
        best_ms: BestMs,
    ) -> Result<()> {
        let Settings { timing, timings_only, needs_resources, energy, .. } = &*self.settings;
        if *needs_resources && let Some((spec, scope)) = self.variants.formulas(&variant.params)? {
            evaluated.trial.resources = runnable.resources(lease)?;
            evaluated.trial.unmet = spec.unmet(&scope, &evaluated.trial.resources, false)?;
            if let Some(reason) = evaluated.trial.unmet.first() {
                return Err(fault(Status::Skipped, reason.clone()));
            }
        }
        let purpose = if !self.is_only_variant || *timings_only {
            RunPurpose::Trial { timing, best_ms }
        } else {
            RunPurpose::Both(timing)
        };
        let (node, ran) = runnable.run(lease, purpose)?;
        evaluated.run = Some(node);
        let ran = ran?;
        let findings = validate(&runnable, lease, node, &ran)?;
        let RunOutput { launched, timed, files } = ran;
        let trial = &mut evaluated.trial;
        (trial.validated, trial.worst_error, trial.printed) =
            (findings.checked, findings.worst_error, launched.printed);
        let equals = self.pool.equals();
        trial.device = equals
            .iter()
            .position(|device| equals.len() > 1 && device.position == launched.position);
        let resources = RESOURCES.iter().filter_map(|name| timed.measurements.get_key_value(*name));
        trial.resources.extend(resources.map(|(name, value)| (name.clone(), *value)));
        if findings.wrong > 0
            && let Some((like, error)) = self.variants.reference_like(&variant.params)?
            && reference::disagrees(self.cx, &self.label, runnable.work, like)?
        {
            return Err(error);
        }
        findings.verdict()?;
        if !timed.measurements.contains_key(TIME_MS) {
            return Ok(());
        }
        let measurements = &mut evaluated.measurements;
        *measurements = timed.measurements;
        measurements.extend(findings.worst_error.map(|error| (WORST_ERROR.into(), error)));
        measurements.extend(trial.resources.clone());
        if *energy == EnergyUse::Trials {
            measurements.extend(runnable.energy(lease)?);
        }
        (trial.samples_ms, trial.cut_short) = (timed.samples.times_ms, timed.samples.cut_short);
        (trial.log, trial.host_clock) = (runnable.warnings(), timed.timer_is_faulty);
        (evaluated.files, evaluated.processor) = (files, timed.samples.processor);
        evaluated.unwritten =
            launched.unwritten.into_iter().map(|(_, sentence)| sentence).collect();
        (evaluated.unchecked, evaluated.overwritten) = (launched.coverage, launched.overwritten);
        evaluated.unchecked.retain(|name, _| runnable.work.checked().all(|other| other != name));
        Ok(())
    }
}

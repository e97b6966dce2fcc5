//! Runs one problem's trials: builds, times and validates its variants, several at once.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::worker::{Coverage, Lease, Pool, ProcessorTime};
use graphrun_kernels::{
    Fault, HeaderSearch, Measurements, RESOURCES, Status, TIME_MS, WORST_ERROR, Zeros,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::input::values::Values;
use crate::recipe::context::Context;
use crate::results::{Energy, Goal, Trial};
use crate::targets::kernel::model::{EnergyUse, FailurePolicy, Problem, Settings, Variant};
use crate::targets::kernel::nodes::build;
use crate::targets::kernel::nodes::record::OutputFile;
use crate::targets::kernel::nodes::reference::References;
use crate::targets::kernel::nodes::run::{RunPurpose, Runnable};
use crate::targets::kernel::nodes::validate::validate;

/// A variant that takes this many times as long as the best valid one gets fewer samples.
const SLOW_FACTOR: f64 = 1.5;
/// The cost of a maximised objective whose value is 0. Every positive value costs less.
const NOT_POSITIVE: f64 = 1e100;
/// The most bytes that all workers together should spend on copies of a problem's data.
const MOST_HELD_BYTES: u64 = 16 << 30;

/// The search for one problem's winner.
pub struct Sweep<'a> {
    pub cx: &'a Context<'a>,
    pub pool: &'a Pool,
    pub settings: &'a Settings,
    pub problem: &'a Problem<'a>,
    pub headers: &'a HeaderSearch,
    pub references: References,
    /// The shortest time of any valid variant so far.
    pub fastest_ms: Mutex<Option<f64>>,
}

/// A trial, with what the sweep needs to know about it beyond its published form.
pub struct SweepTrial {
    pub point: u64,
    pub trial: Trial,
    /// The numbers that the metrics and the objective are computed from. A failed trial has none.
    pub measurements: Measurements,
    /// The digest of the trial's run node, if it got that far. Variants with equal work share one.
    pub run: Option<Digest>,
    /// The stored outputs. Only the trial of a kernel without parameters has any.
    pub files: Vec<OutputFile>,
    /// A sentence about each output that the variant left partly unwritten.
    pub unwritten: Vec<String>,
    /// How much the variant wrote of each output that has no check.
    pub unchecked: BTreeMap<String, Coverage>,
    /// The outputs whose check an output of zeros would pass too.
    pub weak_checks: Vec<(String, Zeros)>,
    pub processor: Option<ProcessorTime>,
}

impl Sweep<'_> {
    pub fn is_tuned(&self) -> bool {
        !self.problem.space.params().is_empty()
    }

    pub fn variant(&self, point: u64) -> Result<Variant> {
        let mut variant = self.problem.variant(point, self.headers, &self.cx.files)?;
        if let Ok(work) = &mut variant.work {
            self.references.add_checks(self.cx, &self.problem.label, work)?;
        }
        Ok(variant)
    }

    pub fn prepare<'v>(
        &'v self,
        lease: &mut Lease,
        variant: &'v Variant,
    ) -> Result<Result<Runnable<'v>, Fault>> {
        match &variant.work {
            Ok(work) => Runnable::prepare(
                self.cx,
                self.pool.device(),
                lease,
                &self.problem.label,
                self.problem.variants.name(&variant.params),
                work,
            ),
            Err(reason) => Ok(Err(Fault::new(Status::Skipped, reason))),
        }
    }

    /// The objective as a number that the search minimises.
    pub fn cost(&self, params: &Values, measurements: &Measurements) -> Result<f64> {
        let objective = &self.settings.objective;
        let value = match objective.name.as_str() {
            TIME_MS => measurements.get(TIME_MS).copied(),
            name => self.problem.variants.metrics(params, measurements)?.get(name).copied(),
        };
        // The tie margin and the search's model compare costs by their ratio. A maximised value is
        // therefore inverted, which keeps ratios, and a negative one is scaled.
        let cost = value.map(|value| match objective.goal {
            Goal::Min => value,
            Goal::Max if value > 0.0 => value.recip().min(NOT_POSITIVE / 2.0),
            Goal::Max => (NOT_POSITIVE - value * NOT_POSITIVE * 1e30).min(f64::MAX / 2.0),
        });
        Ok(cost.unwrap_or(f64::MAX))
    }

    /// A trial's cost, unless it cannot win.
    pub(super) fn observed_cost(&self, tried: &SweepTrial) -> Result<Option<f64>> {
        let can_win = tried.trial.time_ms.is_some() && tried.trial.unmet.is_empty();
        can_win.then(|| self.cost(&tried.trial.params, &tried.measurements)).transpose()
    }

    /// Runs a trial of the variant at each point, and returns the trials in the same order. No
    /// trial is started after one that [ends the sweep](Self::ends_sweep).
    pub fn evaluate(&self, points: &[u64]) -> Result<Vec<SweepTrial>> {
        let variants = points
            .iter()
            .map(|&point| Ok((point, self.variant(point)?)))
            .collect::<Result<Vec<_>>>()?;
        let workers = self.workers_that_fit(variants.iter().map(|(_, variant)| variant));
        // When memory allows only a few launches at once, every worker can still compile ahead. But
        // a driver that compiles at the launch must launch in the worker that built the program.
        if workers < self.cx.run.jobs && !self.pool.device().compiles_at_launch {
            self.cx.scope.map(&variants, usize::MAX, |(_, variant)| {
                self.prepare(&mut self.pool.lease(), variant).map(drop)
            })?;
        }
        let has_ended = AtomicBool::new(false);
        let trials = self.cx.scope.map(&variants, workers, |(point, variant)| {
            if has_ended.load(Ordering::Relaxed) {
                return Ok(None);
            }
            let evaluated = self.try_variant(*point, variant)?;
            self.cx.run.progress.event(
                || json!({ "event": "trial", "target": self.cx.name, "trial": evaluated.trial }),
            );
            has_ended.fetch_or(self.ends_sweep(&evaluated.trial), Ordering::Relaxed);
            Ok(Some(evaluated))
        })?;
        Ok(trials.into_iter().flatten().collect())
    }

    /// Whether a trial has failed in a target that stops at its first failure.
    pub fn ends_sweep(&self, trial: &Trial) -> bool {
        self.settings.failure_policy == FailurePolicy::FirstFailure && trial.has_failed()
    }

    /// How many workers can hold the problem's buffers at once.
    fn workers_that_fit<'v>(&self, variants: impl Iterator<Item = &'v Variant>) -> usize {
        let sizes = variants.filter_map(|variant| variant.work.as_ref().ok()).map(|work| {
            work.buffers
                .iter()
                .fold(0, |all: u64, slot| all.saturating_add(slot.buffer.size() as u64))
        });
        // A worker holds each buffer on the device, on the host, and as a reference.
        let each = sizes.max().unwrap_or(0).saturating_mul(3).max(1);
        ((self.pool.device().global_memory / 2).min(MOST_HELD_BYTES) / each)
            .clamp(1, self.cx.run.jobs as u64) as usize
    }

    fn try_variant(&self, point: u64, variant: &Variant) -> Result<SweepTrial> {
        let trial = Trial::new(
            self.problem.sweep.clone(),
            variant.params.clone(),
            self.problem.values.clone(),
        );
        let mut evaluated = SweepTrial {
            point,
            trial,
            measurements: Measurements::new(),
            run: None,
            files: Vec::new(),
            unwritten: Vec::new(),
            unchecked: BTreeMap::new(),
            weak_checks: Vec::new(),
            processor: None,
        };
        if let Some(fault) = self.measure(variant, &mut evaluated)? {
            evaluated.trial.fail(fault);
        }
        if let Ok(work) = &variant.work {
            let each =
                work.programs.iter().map(|own| build::compile_ms(self.cx, own, self.pool.device()));
            evaluated.trial.compile_ms = each.sum();
        }
        Ok(evaluated)
    }

    /// Fills in the trial. Returns the variant's fault if it has one.
    fn measure(&self, variant: &Variant, evaluated: &mut SweepTrial) -> Result<Option<Fault>> {
        let mut lease = self.pool.lease();
        let runnable = match self.prepare(&mut lease, variant)? {
            Ok(runnable) => runnable,
            Err(fault) => return Ok(Some(fault)),
        };
        let Settings { timing, objective, timings_only, needs_resources, energy, .. } =
            self.settings;
        let (variants, params) = (&self.problem.variants, &variant.params);
        if *needs_resources {
            evaluated.trial.resources = match runnable.resources(&mut lease)? {
                Ok(resources) => resources,
                Err(fault) => return Ok(Some(fault)),
            };
            evaluated.trial.unmet = variants.unmet(params, &evaluated.trial.resources, false)?;
            if let Some(reason) = evaluated.trial.unmet.first() {
                return Ok(Some(Fault::new(Status::Skipped, reason)));
            }
        }
        let slow_ms = self
            .fastest_ms
            .lock()
            .map(|fastest| SLOW_FACTOR * fastest)
            .filter(|_| objective.name == TIME_MS && objective.goal == Goal::Min);
        let purpose = if self.is_tuned() || *timings_only {
            RunPurpose::Trial { timing, slow_ms }
        } else {
            RunPurpose::Both(timing)
        };
        let (node, ran) = runnable.run(&mut lease, purpose)?;
        evaluated.run = Some(node);
        let ran = match ran {
            Ok(ran) => ran,
            Err(fault) => return Ok(Some(fault)),
        };
        let findings = validate(&runnable, &mut lease, node, &ran)?;
        evaluated.weak_checks = findings.weak_checks;
        let trial = &mut evaluated.trial;
        (trial.validated, trial.worst_error, trial.printed) =
            (findings.checked, findings.worst_error, ran.printed);
        let resources = RESOURCES.iter().filter_map(|name| ran.measurements.get_key_value(*name));
        trial.resources.extend(resources.map(|(name, value)| (name.clone(), *value)));
        if let (None, Some(&time_ms)) = (&findings.fault, ran.measurements.get(TIME_MS)) {
            evaluated.measurements = ran.measurements;
            evaluated
                .measurements
                .extend(findings.worst_error.map(|error| (WORST_ERROR.into(), error)));
            evaluated.measurements.extend(trial.resources.clone());
            if *energy == EnergyUse::Trials {
                match runnable.energy(&mut lease)? {
                    Ok(energy) => evaluated.measurements.extend(energy),
                    Err(fault) => return Ok(Some(fault)),
                }
            }
            trial.energy = Energy::among(&evaluated.measurements);
            trial.metrics = variants.metrics(params, &evaluated.measurements)?;
            trial.unmet = variants.unmet(params, &evaluated.measurements, true)?;
            (trial.time_ms, trial.samples_ms, trial.cut_short) =
                (Some(time_ms), ran.samples.times_ms, ran.samples.cut_short);
            trial.log = runnable.warnings();
            (evaluated.files, evaluated.processor) = (ran.files, ran.samples.processor);
            evaluated.unwritten = ran.unwritten.into_iter().map(|(_, sentence)| sentence).collect();
            (trial.host_clock, evaluated.unchecked) =
                (ran.inspection.timer_is_faulty, ran.inspection.coverage);
            evaluated
                .unchecked
                .retain(|name, _| runnable.work.checked().all(|checked| checked != name));
            if trial.unmet.is_empty() {
                let mut fastest = self.fastest_ms.lock();
                *fastest = Some(fastest.map_or(time_ms, |fastest| fastest.min(time_ms)));
            }
        }
        Ok(findings.fault)
    }
}

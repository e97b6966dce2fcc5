//! One problem's trials: builds, times and validates variants, several at once.

use anyhow::{Result, ensure};
use graphrun_cache::Digest;
use graphrun_kernels::worker::{Lease, Pool, ProcessorTime};
use graphrun_kernels::{DeviceKind, Fault, Status};
use parking_lot::Mutex;

use crate::input::values::Values;
use crate::recipe::context::Context;
use crate::results::statistics;
use crate::results::{Goal, TIME, Trial};
use crate::targets::kernel::model::{FailurePolicy, Problem, Settings, Variant};
use crate::targets::kernel::nodes::run::{OutputFile, RunPurpose, Runnable};
use crate::targets::kernel::nodes::validate::validate;

/// A variant this much slower than the best valid one gets few samples.
const SLOW: f64 = 1.5;
/// The cost of a maximised objective of 0, above that of any positive one.
const NOT_POSITIVE: f64 = 1e100;
/// The most memory that the copies of a problem's data in all workers should take.
const MOST_HELD: u64 = 16 << 30;

pub struct Sweep<'a> {
    pub cx: &'a Context<'a>,
    pub pool: &'a Pool,
    pub settings: &'a Settings,
    pub problem: &'a Problem<'a>,
    /// The least time of a valid variant so far.
    pub fastest_ms: Mutex<Option<f64>>,
}

/// A trial with its place in the space.
pub struct SweepTrial {
    pub point: u64,
    pub trial: Trial,
    /// Its run node, if it got that far. Variants with equal work have the same.
    pub run: Option<Digest>,
    /// Its outputs, if the problem has no variants.
    pub files: Vec<OutputFile>,
    /// Sentences on the outputs that it left partly unwritten.
    pub unwritten: Vec<String>,
    pub processor: Option<ProcessorTime>,
}

impl Sweep<'_> {
    pub fn is_tuned(&self) -> bool {
        !self.problem.space.params().is_empty()
    }

    pub fn variant(&self, point: u64) -> Result<Variant> {
        self.problem.variants.variant(self.problem.params(point))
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

    /// What the search minimises.
    pub fn cost(&self, params: &Values, time_ms: f64) -> Result<f64> {
        let objective = &self.settings.objective;
        let value = match objective.name.as_str() {
            TIME => Some(time_ms),
            name => self.problem.variants.metrics(params, time_ms)?.get(name).copied(),
        };
        // A reciprocal keeps ratios, which margins and the search's model go by. So does a scale.
        let cost = value.map(|value| match objective.goal {
            Goal::Min => value,
            Goal::Max if value > 0.0 => value.recip().min(NOT_POSITIVE / 2.0),
            Goal::Max => (NOT_POSITIVE - value * NOT_POSITIVE * 1e30).min(f64::MAX / 2.0),
        });
        Ok(cost.unwrap_or(f64::MAX))
    }

    pub fn evaluate(&self, points: &[u64]) -> Result<Vec<SweepTrial>> {
        let variants = points
            .iter()
            .map(|&point| Ok((point, self.variant(point)?)))
            .collect::<Result<Vec<_>>>()?;
        let lanes = self.lanes(variants.iter().map(|(_, variant)| variant));
        // PoCL finishes a binary only in the worker that compiled it, so a CPU builds in its lanes.
        if lanes < self.cx.run.jobs && self.pool.device().kind != DeviceKind::Cpu {
            self.cx.scope.map(&variants, usize::MAX, |(_, variant)| {
                self.prepare(&mut self.pool.lease(), variant).map(drop)
            })?;
        }
        self.cx.scope.map(&variants, lanes, |(point, variant)| {
            let evaluated = self.try_variant(*point, variant)?;
            let Trial { status, .. } = evaluated.trial;
            let tolerated = matches!(status, Status::Ok | Status::Skipped)
                || self.settings.failure_policy != FailurePolicy::FirstFailure;
            ensure!(tolerated, "{}", evaluated.trial.describe_failure());
            Ok(evaluated)
        })
    }

    /// How many workers can have the problem's buffers at once.
    fn lanes<'v>(&self, variants: impl Iterator<Item = &'v Variant>) -> usize {
        let sizes = variants.filter_map(|variant| variant.work.as_ref().ok()).map(|work| {
            work.buffers
                .iter()
                .fold(0, |all: u64, slot| all.saturating_add(slot.buffer.size() as u64))
        });
        // On the device, on the host, and as references.
        let each = sizes.max().unwrap_or(0).saturating_mul(3).max(1);
        ((self.pool.device().global_memory / 2).min(MOST_HELD) / each)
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
            run: None,
            files: Vec::new(),
            unwritten: Vec::new(),
            processor: None,
        };
        if let Some(fault) = self.measure(variant, &mut evaluated)? {
            evaluated.trial.fail(fault);
        }
        Ok(evaluated)
    }

    fn measure(&self, variant: &Variant, evaluated: &mut SweepTrial) -> Result<Option<Fault>> {
        let mut lease = self.pool.lease();
        let runnable = match self.prepare(&mut lease, variant)? {
            Ok(runnable) => runnable,
            Err(fault) => return Ok(Some(fault)),
        };
        let Settings { timing, objective, timings_only, .. } = self.settings;
        let slow_ms = self
            .fastest_ms
            .lock()
            .map(|fastest| SLOW * fastest)
            .filter(|_| objective.name == TIME && objective.goal == Goal::Min);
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
        let trial = &mut evaluated.trial;
        (trial.validated, trial.worst_error, trial.printed) =
            (findings.checked, findings.worst_error, ran.printed);
        if let (None, Some(time_ms)) = (&findings.fault, statistics::median(&ran.samples.times_ms))
        {
            trial.metrics = self.problem.variants.metrics(&trial.params, time_ms)?;
            (trial.time_ms, trial.samples_ms, trial.cut_short) =
                (Some(time_ms), ran.samples.times_ms, ran.samples.cut_short);
            trial.log = runnable.build.warnings();
            (evaluated.files, evaluated.processor) = (ran.files, ran.samples.processor);
            evaluated.unwritten = ran.unwritten.into_iter().map(|(_, sentence)| sentence).collect();
            let mut fastest = self.fastest_ms.lock();
            *fastest = Some(fastest.map_or(time_ms, |fastest| fastest.min(time_ms)));
        }
        Ok(findings.fault)
    }
}

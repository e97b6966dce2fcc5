//! The probes of the audit, as they apply to a kernel.

mod other_data;
mod sanitizer;

use anyhow::Result;
use graphrun_kernels::{Access, Fault, Poison, Program, Staging, Status};

use super::model::{Work, WorkBuffer};
use super::nodes::judge;
use super::nodes::run::{Probing, RunPurpose, Runnable};
use super::nodes::validate::{CheckResults, validate};
use super::runner::KernelRunner;
use crate::input::Values;
use crate::sweep::{AuditLimit, Cause, CheckTests, Draw, Finding, Probe, catch_fault};

/// Each set of other data costs a run of the reference, so a problem with more bytes than this gets few.
const LARGE_BYTES: usize = 256 << 20;

/// How often a kernel's launch is repeated at most. The library's own kernels need fewer.
const MOST_LAUNCHES: usize = 256;
const MOST_BUNDLED_LAUNCHES: usize = 16;

/// How a probe's launch went.
struct Attempt {
    fault: Option<Fault>,
    results: CheckResults,
    /// How many elements of the outputs the launch left unwritten.
    unwritten: usize,
}

impl KernelRunner<'_> {
    pub(super) fn test_each_check(&self, params: Values) -> Result<CheckTests> {
        let (variant, mut lease) = (self.variant(params.clone())?, self.pool.lease());
        let runnable = self.prepare_again(&mut lease, &variant)?;
        let (work, mut tests) = (runnable.work, Vec::new());
        for check in &work.checks {
            let Some(buffer) = work.buffer(&check.rule.buffer) else { continue };
            tests.push(check.weakness(self.cx, &self.label, &buffer.element, &work.inputs())?);
        }
        for judge in &work.judges {
            tests.push(judge::weakness(&runnable, &mut lease, judge)?);
        }
        for weakness in
            tests.iter_mut().flatten().filter(|weakness| weakness.cause == Cause::Answer)
        {
            weakness.cure = self.data_with_a_sound_check(&params, &runnable, &weakness.output)?;
        }
        Ok(tests)
    }

    /// The probe whose data gives an output an answer that takes work, though its own data does not.
    fn data_with_a_sound_check(
        &self,
        params: &Values,
        own: &Runnable,
        output: &str,
    ) -> Result<Option<Probe>> {
        let draws =
            if self.settings.audit == AuditLimit::Off { &[] } else { self.draws(params, own)? };
        for draw in draws.iter().filter(|draw| draw.is_wide()) {
            let Some(work) = self.checked_on(params, own.work, draw, Poison::Marker)? else {
                continue;
            };
            let check = work.checks.iter().find(|check| check.rule.buffer == output);
            let Some((check, buffer)) = check.zip(work.buffer(output)) else { break };
            let label = format!("{} on {}", self.label, draw.name);
            if check.weakness(self.cx, &label, &buffer.element, &work.inputs())?.is_none() {
                return Ok(Some(Probe::Data(draw.clone())));
            }
        }
        Ok(None)
    }

    /// The audit's other data, which the first variant that is audited chooses for all.
    fn draws(&self, params: &Values, own: &Runnable) -> Result<&[Draw]> {
        if let Some(draws) = self.draws.get() {
            return Ok(draws);
        }
        let is_brief = own.is_bundled() || own.work.bytes() > LARGE_BYTES;
        let draws = self.draws_for(params.clone(), is_brief)?;
        Ok(self.draws.get_or_init(|| draws))
    }

    pub(super) fn list_probes(&self, params: Values) -> Result<Vec<Probe>> {
        let (variant, mut lease) = (self.variant(params.clone())?, self.pool.lease());
        let runnable = self.prepare_again(&mut lease, &variant)?;
        // The library's own kernels keep nothing between launches, and its tests sanitize them.
        let (work, is_bundled, mut probes) = (runnable.work, runnable.is_bundled(), Vec::new());
        if work.checked().next().is_some() {
            probes.push(Probe::Repeats);
            // A large job leaves no room for a second set of inputs.
            let has_decoy = !is_bundled && !runnable.job.is_large() && decoy(work).is_some();
            probes.extend(has_decoy.then_some(Probe::AfterOtherData));
            probes.extend([Poison::High, Poison::Low, Poison::Zero].map(Probe::Poison));
            probes.extend(work.maybe_only_written.iter().cloned().map(Probe::PoisonedOutput));
            probes.extend(self.draws(&params, &runnable)?.iter().cloned().map(Probe::Data));
        }
        // A sanitizer would spend far longer on a large job's buffers than it gets for the kernel.
        // Triton manages shared memory itself, so there the guard zones leave it little to find.
        let can_be_small = match work.programs.iter().any(Program::is_triton) {
            true => sanitizer::has_small_form(self.cx, &*self.variants, &variant),
            false => !runnable.job.is_large() || self.variants.shippable().is_some(),
        };
        if !is_bundled && can_be_small && sanitizer::is_at_hand(&runnable)? {
            probes.push(Probe::Sanitizer);
        }
        Ok(probes)
    }

    pub(super) fn try_probe(&self, params: Values, probe: &Probe) -> Result<Finding> {
        let variant = self.variant(params.clone())?;
        let Ok(mut work) = variant.work.clone() else { return Ok(Finding::Dropped) };
        // The audit tries a few probes at once, for which a large problem may leave no room.
        let _turn = (self.workers_that_fit(std::slice::from_ref(&variant)) < 2)
            .then(|| self.probe_turn.lock());
        let mut probing = Probing::new(probe.circumstance(), Staging::default());
        let mut on_failure: fn(Attempt, Fault) -> Finding = |_, fault| Finding::Wrong(fault);
        match probe {
            Probe::Data(draw) => {
                return self.on_other_data((&params, &variant.params), &work, draw);
            }
            Probe::Sanitizer => {
                let runnable = self.prepare_again(&mut self.pool.lease(), &variant)?;
                return sanitizer::probe(&runnable, &*self.variants, &variant);
            }
            Probe::PoisonedHeap => return Ok(Finding::Dropped),
            Probe::Repeats => {
                let is_bundled = self.prepare_again(&mut self.pool.lease(), &variant)?.is_bundled();
                probing.staging = Staging::Repeated(if is_bundled {
                    MOST_BUNDLED_LAUNCHES
                } else {
                    MOST_LAUNCHES
                });
            }
            Probe::Poison(poison) => probing.staging = Staging::Once(*poison),
            Probe::AfterOtherData => {
                probing.earlier = decoy(&work).unwrap_or_default();
                let earlier = probing.earlier.iter().map(|slot| slot.buffer.clone());
                probing.staging = Staging::After(earlier.collect());
                if probing.earlier.iter().any(|slot| !has_only_floats(slot)) {
                    work.timeout = work.timeout.min(Work::MAY_HANG_SECONDS);
                }
                // Nothing says that the kernel must survive a decoy.
                on_failure = |_, fault| match fault.status {
                    Status::Wrong => Finding::Wrong(fault),
                    _ => Finding::Dropped,
                };
            }
            Probe::PoisonedOutput(name) => {
                for slot in work.buffers.iter_mut().filter(|slot| slot.buffer.name == *name) {
                    slot.buffer.access = Access::Out;
                    *slot = WorkBuffer::new(slot.buffer.clone(), None);
                }
                // A kernel whose written elements are wrong too reads its output, as it may.
                on_failure = |Attempt { results, unwritten, .. }, fault| match unwritten {
                    1.. if results.wrong <= unwritten => Finding::Limited(fault),
                    _ => Finding::Dropped,
                };
            }
            Probe::Tighter(name) => {
                let kind = work.buffer(name).map(|buffer| buffer.element.clone());
                work.checks.retain(|check| check.rule.buffer == *name);
                work.checks = work
                    .checks
                    .iter()
                    .filter_map(|check| check.tightened(kind.as_ref()?))
                    .collect();
                work.judges.clear();
                on_failure = |_, fault| Finding::Limited(fault);
            }
        }
        let mut attempt = self.attempt(&variant.params, &work, probing)?;
        Ok(attempt.fault.take().map_or(Finding::Passed, |fault| on_failure(attempt, fault)))
    }

    /// Launches a variant as a probe asks, and checks its outputs.
    fn attempt(&self, params: &Values, work: &Work, probing: Probing) -> Result<Attempt> {
        let (mut results, mut unwritten) = Default::default();
        let mut launch = |probing| {
            let mut lease = self.pool.lease();
            let runnable = self.prepare_work(&mut lease, params, work)?.under(Some(probing));
            // A judge is slow to start, and is asked only once about outputs that are stored and equal.
            let purpose =
                if work.judges.is_empty() { RunPurpose::Check } else { RunPurpose::Outputs };
            let (node, ran) = runnable.run(&mut lease, purpose)?;
            let ran = ran?;
            unwritten =
                ran.launched.coverage.values().map(|part| part.elements - part.written).sum();
            results = validate(&runnable, &mut lease, node, &ran)?;
            CheckResults::verdict(&results)
        };
        let fault = catch_fault(launch(probing))?.err();
        Ok(Attempt { fault, results, unwritten })
    }
}

/// Other contents for the inputs, whose answer nobody needs to know. Random data is drawn again. Other
/// integers may be indices, so they change only if nothing else can. Returns `None` if nothing does.
fn decoy(work: &Work) -> Option<Vec<WorkBuffer>> {
    let others = |may_change: fn(&WorkBuffer) -> bool| {
        let other = |slot: &WorkBuffer| {
            let data = slot.data.as_ref()?;
            let other = match data.is_random() {
                true => data.redrawn(&Draw::fresh(1)),
                false => {
                    (may_change(slot) && slot.buffer.layout.is_dense()).then(|| data.stretched())?
                }
            };
            Some(WorkBuffer::new(slot.buffer.clone(), Some(other)))
        };
        Vec::from_iter(work.buffers.iter().filter_map(other))
    };
    let changes_an_input = |all: &Vec<WorkBuffer>| all.iter().any(|slot| !slot.buffer.is_output());
    let floats = Some(others(has_only_floats)).filter(changes_an_input);
    floats.or_else(|| Some(others(|_| true))).filter(|all| !all.is_empty())
}

fn has_only_floats(slot: &WorkBuffer) -> bool {
    slot.buffer.element.parts().iter().all(|part| part.element.is_float())
}

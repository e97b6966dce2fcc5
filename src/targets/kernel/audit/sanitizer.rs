//! The probe that runs a kernel under Oclgrind or compute-sanitizer, where one is installed.

use anyhow::Result;
use graphrun_graph::{Key, Kind, Named, Node, Outcome};
use graphrun_kernels::{Device, Fault, HeaderSearch, Status};
use serde::{Deserialize, Serialize};

use crate::input::{Exit, Values};
use crate::recipe::Context;
use crate::sweep::Finding;
use crate::targets::kernel::model::{Variant, Variants, Work};
use crate::targets::kernel::nodes::run::Runnable;
use crate::targets::kernel::sanitize::{
    Coverage, SanitizerFinding, Simulation, Simulator, is_small, smaller,
};

/// The seconds for which one launch is simulated. Each of several launches gets somewhat fewer.
/// What has been found by then counts.
const SECONDS: f64 = 2.0;
/// A sequence repeats itself, so only this many of its launches are simulated.
const MOST_LAUNCHES: usize = 8;
/// The functions by which work-groups hand results to each other in one launch.
const FENCES: [&str; 3] = ["mem_fence", "write_mem_fence", "atomic_work_item_fence"];

#[derive(Serialize, Deserialize)]
enum Sanitized {
    Clean,
    /// The tool could not run the kernel to its end.
    Unfinished,
    /// The kernel has a race that an algorithm may mean to have.
    Doubtful(String),
    /// It has another race, or overruns an array in local or private memory.
    Faulty(String),
    OutsideBuffer(String),
}

impl Outcome for Sanitized {
    fn failed(&self) -> bool {
        matches!(self, Self::Faulty(_) | Self::OutsideBuffer(_))
    }
}

pub(super) fn is_at_hand(Runnable { cx, device, .. }: &Runnable) -> Result<bool> {
    // compute-sanitizer needs the GPU itself.
    let is_far =
        !device.language.features().is_simulated_to_sanitize && cx.run.devices.are_remote();
    Ok(!is_far && cx.files.program(Simulator::command(device.language))?.is_some())
}

/// The variant's work at a size that a sanitizer gets through, if it is large and can be shrunk.
fn shrunk(cx: &Context, variants: &dyn Variants, variant: &Variant) -> Option<Work> {
    let (own, variants) = (std::slice::from_ref(variant), variants.shippable()?);
    let sizes = if is_small(own) { Vec::new() } else { smaller(&variants.variables(), own) };
    let mut small = sizes.iter().filter_map(|changed| {
        let work =
            variants.with(cx, changed).ok()?.variant(variant.params.clone()).ok()?.work.ok()?;
        Some([Variant { params: Values::new(), work: Ok(work) }])
    });
    let [Variant { work, .. }] = small.find(|variant| is_small(variant))?;
    work.ok()
}

pub(super) fn has_small_form(cx: &Context, variants: &dyn Variants, variant: &Variant) -> bool {
    is_small(std::slice::from_ref(variant)) || shrunk(cx, variants, variant).is_some()
}

pub(super) fn probe(
    runnable: &Runnable,
    variants: &dyn Variants,
    variant: &Variant,
) -> Result<Finding> {
    let Runnable { cx, device, name, .. } = runnable;
    let command = Simulator::command(device.language);
    let Some((_, tool)) = cx.files.program(command)? else { return Ok(Finding::Dropped) };
    let key = Key::new(Kind::Audit, "sanitize 1").content("the launch", runnable.identity());
    let node = Node::new(format!("{name} under {command}"), key.content(command, tool.digest));
    let node = node.after(runnable.job.programs.clone());
    let Named(sanitized) =
        cx.demand(&node, || match sanitize(runnable, shrunk(runnable.cx, variants, variant)) {
            // A tool that is installed but cannot work here is as good as none.
            Err(error) if Exit::of(&error) == Exit::Refused => Ok(Named(Sanitized::Unfinished)),
            outcome => outcome.map(Named),
        })?;
    let fault = |found| {
        let log = format!("{found}\n`graphrun make --sanitize` shows the lines of the source");
        Fault::new(Status::Wrong, log)
    };
    Ok(match sanitized {
        Sanitized::Clean => Finding::Passed,
        Sanitized::Unfinished => Finding::Dropped,
        Sanitized::Doubtful(found) => Finding::Limited(fault(found)),
        Sanitized::Faulty(found) | Sanitized::OutsideBuffer(found) => Finding::Wrong(fault(found)),
    })
}

fn sanitize(runnable: &Runnable, small: Option<Work>) -> Result<Sanitized> {
    let Runnable { cx, device, work, .. } = runnable;
    let simulator = Simulator::find(cx, device.language)?;
    let Some(mut small) = small else { return simulate(runnable, &simulator, work) };
    small.add_headers(&HeaderSearch::new(device), &cx.files)?;
    let at_small = simulate(runnable, &simulator, &small)?;
    if matches!(at_small, Sanitized::Clean | Sanitized::Unfinished) {
        return Ok(at_small);
    }
    // A kernel need not work at another size, so its own size decides wherever that can be checked.
    let is_whole = !device.language.features().is_simulated_to_sanitize
        || Coverage::brief(work) == Coverage::Whole;
    Ok(match (simulate(runnable, &simulator, work)?, at_small) {
        (at_own, Sanitized::OutsideBuffer(_)) => at_own,
        (Sanitized::Unfinished, at_small) => at_small,
        (Sanitized::Clean, at_small) if !is_whole => at_small,
        (at_own, _) => at_own,
    })
}

fn simulate(runnable: &Runnable, simulator: &Simulator, work: &Work) -> Result<Sanitized> {
    let is_simulated = runnable.device.language.features().is_simulated_to_sanitize;
    let run = |coverage| {
        // A later launch would read the poison in what the work-groups that were left out must write.
        let launches = if is_simulated && coverage != Coverage::Whole { 1 } else { MOST_LAUNCHES };
        let mut work = work.clone();
        work.launches.truncate(launches);
        let seconds =
            if is_simulated { SECONDS / (work.launches.len() as f64).sqrt() } else { SECONDS };
        let simulation = simulator.simulate(runnable.cx, &work, coverage, seconds)?;
        let is_late =
            simulation.fault.as_ref().is_some_and(|fault| fault.status == Status::Timeout);
        anyhow::Ok((weigh(&simulation, &work, runnable.device), is_late))
    };
    let coverage = Coverage::brief(work);
    Ok(match run(coverage)? {
        // Most faults are in the last work-group, which was not reached.
        (Sanitized::Unfinished, true) if is_simulated && coverage == Coverage::Whole => {
            run(Coverage::Ends)?.0
        }
        (outcome, _) => outcome,
    })
}

/// Sorts a tool's findings into faults, and races that a right kernel may have.
fn weigh(Simulation { findings, fault }: &Simulation, work: &Work, device: &Device) -> Sanitized {
    let mentions = |word: &str| work.programs.iter().any(|program| program.source.mentions(word));
    let describe = |found: &SanitizerFinding| format!("{} in `{}`", found.message, found.kernel);
    let is_in =
        |found: &SanitizerFinding, space| found.message.ends_with(&format!("{space} memory"));
    // Reading a number before an atomic update of it is how floats are added atomically.
    let is_race = |found: &SanitizerFinding| found.kind.ends_with("data race") && !found.is_atomic;
    let is_of_writes = |found: &SanitizerFinding| found.kind.starts_with("write-write");
    let mut outcome = if fault.is_some() { Sanitized::Unfinished } else { Sanitized::Clean };
    for found in findings {
        let is_local = is_in(found, "local") || is_in(found, "shared");
        if ["invalid read", "invalid write"].contains(&&*found.kind) {
            let is_own_array = is_local || is_in(found, "private");
            let kind = if is_own_array { Sanitized::Faulty } else { Sanitized::OutsideBuffer };
            return kind(describe(found));
        }
        // The threads of one warp may talk through volatile memory without a barrier.
        let is_in_a_warp = is_local && device.is_gpu() && mentions("volatile");
        if !is_race(found) || is_in_a_warp {
            continue;
        }
        // Any of several writers may be meant to win, but not if each has first read the old value.
        let loses_updates = findings.iter().any(|other| {
            is_race(other)
                && is_of_writes(other)
                && other.places.iter().any(|place| found.has_place(place))
        });
        if is_of_writes(found) {
            outcome = Sanitized::Doubtful(describe(found));
        } else if is_local || loses_updates {
            return Sanitized::Faulty(describe(found));
        } else if !FENCES.into_iter().any(mentions) {
            outcome = Sanitized::Doubtful(describe(found));
        }
    }
    outcome
}

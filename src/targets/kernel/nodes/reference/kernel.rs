//! Runs a reference that is a kernel.

use anyhow::{Result, anyhow, ensure};
use graphrun_kernels::{Fault, HeaderSearch, Staging, Status};

use super::answers::{Answers, OtherData, read};
use crate::input::Place;
use crate::recipe::Context;
use crate::results::{LOG_LINES, excerpt};
use crate::sweep::{CheckRule, catch_fault, fault};
use crate::targets::kernel::model::Work;
use crate::targets::kernel::nodes::run::{Probing, RunPurpose, Runnable};

/// The answers on the problem's own data. Any failure is the user's to mend.
pub(super) fn answers(
    cx: &Context,
    label: &str,
    works: &[Work],
    rules: &[CheckRule],
    place: &Place,
) -> Result<Answers> {
    ensure!(!works.is_empty(), "{}: no variant lends the reference its parameters", place.line());
    let needed = Vec::from_iter(rules.iter().map(|rule| rule.buffer.as_str()));
    catch_fault(run(cx, label, works, &needed, None))?.map_err(|Fault { status, log }| {
        anyhow!(
            "{}: the reference failed ({status}):\n{}",
            place.line(),
            excerpt("  ", &log, LOG_LINES)
        )
    })
}

/// The answers on other data, if the reference survives it.
pub(super) fn other_answers(
    cx: &Context,
    label: &str,
    works: &[Work],
    rules: &[CheckRule],
    other: &OtherData,
) -> Result<Option<Answers>> {
    let works = Vec::from_iter(works.iter().map(|work| work.redrawn(other.draw)));
    let needed = Vec::from_iter(rules.iter().map(|rule| rule.buffer.as_str()));
    let probing = Probing::new(format!("on {}", other.draw.name), Staging::Once(other.poison));
    Ok(catch_fault(run(cx, label, &works, &needed, Some(probing)))?.ok())
}

/// All the outputs of one build of the reference, unless it fails.
pub(super) fn answers_if_any(cx: &Context, label: &str, work: Work) -> Result<Option<Answers>> {
    let needed = Vec::from_iter(work.outputs().map(|slot| slot.buffer.name.as_str()));
    let probing = Probing::new("with other parameters".into(), Staging::default());
    Ok(catch_fault(run(cx, label, std::slice::from_ref(&work), &needed, Some(probing)))?.ok())
}

/// Runs the first of `works` that compiles, and reads the `needed` outputs.
fn run(
    cx: &Context,
    label: &str,
    works: &[Work],
    needed: &[&str],
    probing: Option<Probing>,
) -> Result<Answers> {
    let mut first_fault = None;
    for work in works {
        let (mut work, pool) = (work.clone(), cx.pool(work.programs[0].language)?);
        let (device, mut lease, name) = (pool.device(), pool.lease(), "reference".into());
        work.add_headers(&HeaderSearch::new(device), &cx.files)?;
        let runnable =
            match catch_fault(Runnable::prepare(cx, device, &mut lease, label, name, &work))? {
                Ok(runnable) => runnable.under(probing),
                Err(unfit) if matches!(unfit.status, Status::Compile | Status::Skipped) => {
                    first_fault.get_or_insert(unfit);
                    continue;
                }
                Err(Fault { status, log }) => return Err(fault(status, log)),
            };
        let ran = runnable.run(&mut lease, RunPurpose::Outputs)?.1?;
        let mut unwritten = ran.launched.unwritten.into_iter();
        if let Some((_, sentence)) = unwritten.find(|(name, _)| needed.contains(&name.as_str())) {
            return Err(fault(Status::Wrong, format!("in the reference, {sentence}")));
        }
        let files = ran.files.iter().filter(|file| needed.contains(&file.buffer.as_str()));
        return files.map(|file| read(cx, &file.buffer, file.blob)).collect();
    }
    Err(first_fault.map_or_else(|| anyhow!("the reference has no build"), anyhow::Error::msg))
}

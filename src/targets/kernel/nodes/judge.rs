//! The nodes in which a user's script decides whether a variant's output is right.

use anyhow::{Context as _, Error, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Plain};
use graphrun_kernels::Comparison;
use graphrun_kernels::worker::Lease;

use super::run::{RunOutput, Runnable, output};
use super::script_files::{add_inputs, output_path, with_inputs};
use crate::action::{Action, Runs};
use crate::input::{Array, Format};
use crate::sweep::{OutputFile, Subject, Weakness, catch_fault, demand_or_fault, stored_output};
use crate::targets::judge::Judge;

/// Judges the outputs of the run node `run`. The comparison's worst error is 0, or infinite for a
/// rejected output that holds NaN. An infinity may be a right overflow.
pub(super) fn demand(
    runnable: &Runnable,
    lease: &mut Lease,
    run: Digest,
    ran: &RunOutput,
    judge: &Judge,
) -> Result<Comparison> {
    let (cx, buffer) = (runnable.cx, &judge.buffer);
    let key = Key::new(runnable.kind(Kind::Validate), "judge 3");
    let (published, key) = match &ran.files[..] {
        [] => ("", key.content("the launch", runnable.identity())),
        files => {
            let blobs = Vec::from_iter(files.iter().map(|file| (&file.buffer, file.blob)));
            ("published ", key.content("the outputs", Digest::of_value(&blobs)))
        }
    };
    let mut action = action(runnable, judge, key)?;
    (action.name, action.after) = (format!("{published}{buffer} of {}", runnable.name), vec![run]);
    let (_, judged) = demand_or_fault(cx, &action, |runs| {
        let outputs = add_files(runnable, lease, &ran.files, runs)?;
        let output = outputs.iter().find(|(name, _)| name == buffer).map(|(_, array)| array);
        let mismatch = judge.verdict(runs, &output_path(buffer), output)?;
        let checked = runnable.job.buffer(buffer).map_or(0, |buffer| buffer.layout.count());
        let has_no_nan = |array: &Array| !array.numbers().any(f64::is_nan);
        let worst_error =
            if mismatch.is_none() || output.is_none_or(has_no_nan) { 0.0 } else { f64::INFINITY };
        Ok(Comparison { checked, worst_error, wrong: usize::from(mismatch.is_some()), mismatch })
    })?;
    judged
}

/// Tests a judge with impostors of a valid variant's output.
pub fn weakness(runnable: &Runnable, lease: &mut Lease, judge: &Judge) -> Result<Option<Weakness>> {
    let Runnable { cx, work, .. } = runnable;
    let key = Key::new(Kind::Audit, "impostors 1").content("the launch", runnable.identity());
    let mut action = action(runnable, judge, key)?;
    action.name = format!("test of the check of {} of {}", judge.buffer, runnable.name);
    let (_, weakness) = demand_or_fault(cx, &action, |runs| {
        let outputs = add_files(runnable, lease, &[], runs)?;
        // A judge sees all outputs. If the kernel only reads the one that names it, it judges another.
        let mut changed = Vec::new();
        for (slot, output @ (_, array)) in work.outputs().zip(&outputs) {
            let before = slot.data.as_ref().map(|data| data.load(cx)).transpose()?;
            changed
                .extend(before.is_none_or(|before| before.bytes != array.bytes).then_some(output));
        }
        changed.retain(|(name, _)| {
            *name == judge.buffer || work.unchecked().any(|other| other == name)
        });
        let is_named = |(name, _): &&(String, Array)| *name == judge.buffer;
        let subject = changed.iter().copied().find(is_named).or(changed.first().copied());
        let (name, answer) =
            subject.or(outputs.iter().find(is_named)).context("a judge has no output")?;
        // Only the judge knows whether the order of the elements matters.
        let subject = Subject { name, answer, inputs: &work.inputs(), is_unordered: true };
        judge.weakness(cx, runs, &output_path(name), &subject).map(Plain)
    })?;
    // A variant that fails in this launch will fail its probes too.
    Ok(catch_fault(weakness)?.ok().and_then(|Plain(weakness)| weakness))
}

fn action(runnable: &Runnable, Judge { buffer, script }: &Judge, key: Key) -> Result<Action> {
    let (files, inputs) = (&runnable.cx.files, Vec::from_iter(&runnable.work.script_inputs));
    script.action(
        files,
        with_inputs(key.text("buffer", buffer), "", &inputs),
        script.tree(files, &[])?,
    )
}

/// Gives a judge the inputs and the outputs, and returns the outputs. They come from the `stored`
/// files if there are any, and else from a worker.
fn add_files(
    runnable: &Runnable,
    lease: &mut Lease,
    stored: &[OutputFile],
    runs: &mut Runs,
) -> Result<Vec<(String, Array)>> {
    let Runnable { cx, work, .. } = runnable;
    add_inputs(cx, &mut runs.action.tree, "", &Vec::from_iter(&work.script_inputs))?;
    let buffers = || work.outputs().map(|slot| &slot.buffer);
    let arrays: Result<Vec<_>> = match stored {
        [] => runnable
            .with_outputs(lease, |worker| buffers().map(|buffer| output(worker, buffer)).collect())?
            .map_err(Error::msg),
        files => files.iter().map(|file| Array::decode(stored_output(cx, file.blob)?)).collect(),
    };
    let outputs = Vec::from_iter(buffers().map(|buffer| buffer.name.clone()).zip(arrays?));
    for (name, array) in &outputs {
        runs.action.tree.add_bytes(output_path(name), array.clone().encode(Format::Npy)?, false);
    }
    Ok(outputs)
}

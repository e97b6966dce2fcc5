//! The node in which a user's script decides whether a variant's output is right.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind};
use graphrun_kernels::worker::Lease;
use graphrun_kernels::{Comparison, Fault, LocalPoison, Zeros};

use super::run::{RunOutput, Runnable, output};
use super::script_files::{add_inputs, output_path, with_inputs};
use crate::input::array::Format;
use crate::sweep::{ValidationOutcome, stored_output};
use crate::targets::judge::Judge;

/// Judges the outputs of the run node `run`.
pub(super) fn demand(
    runnable: &Runnable,
    lease: &mut Lease,
    run: Digest,
    ran: &RunOutput,
    judge: &Judge,
) -> Result<ValidationOutcome> {
    let Judge { buffer, script } = judge;
    let (cx, inputs) = (runnable.cx, Vec::from_iter(&runnable.work.script_inputs));
    let key = with_inputs(Key::new(Kind::Validate, "judge 2").text("buffer", buffer), &inputs);
    let (published, key) = match &ran.files[..] {
        [] => ("", key.content("the launch", runnable.identity())),
        files => {
            let blobs = Vec::from_iter(files.iter().map(|file| (&file.buffer, file.blob)));
            ("published ", key.content("the outputs", Digest::of_value(&blobs)))
        }
    };
    let mut action = script.action(&cx.files, key, script.tree(&cx.files, &[])?)?;
    (action.name, action.after) = (format!("{published}{buffer} of {}", runnable.name), vec![run]);
    let judged = action.demand(cx, |runs| {
        add_inputs(cx, &mut runs.action.tree, &inputs)?;
        let files = match output_files(runnable, lease, ran)? {
            Ok(files) => files,
            Err(fault) => return Ok(ValidationOutcome(Err(fault))),
        };
        for (slot, file) in runnable.work.outputs().zip(files) {
            runs.action.tree.add_bytes(output_path(&slot.buffer.name), file, false);
        }
        let mismatch = judge.verdict(runs)?;
        let checked = runnable.job.buffer(buffer).map_or(0, |buffer| buffer.layout.count());
        Ok(ValidationOutcome(Ok(Comparison {
            checked,
            worst_error: 0.0,
            mismatch,
            zeros: Zeros::Fail,
        })))
    });
    Ok(judged?.1)
}

/// Each output as a `.npy` file, from the store if it is there, and else from a worker.
fn output_files(
    runnable: &Runnable,
    lease: &mut Lease,
    ran: &RunOutput,
) -> Result<Result<Vec<Vec<u8>>, Fault>> {
    if !ran.files.is_empty() {
        let files = ran.files.iter().map(|file| stored_output(runnable.cx, file.blob));
        return files.collect::<Result<_>>().map(Ok);
    }
    runnable.with_outputs(lease, LocalPoison::NAN, |worker| {
        let file = |slot| Ok(output(worker, slot)?.encode(Format::Npy)?);
        runnable.work.outputs().map(|slot| &slot.buffer).map(file).collect()
    })
}

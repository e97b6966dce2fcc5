//! The node in which a user's script decides whether a variant's output is right.

use anyhow::{Error, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind};
use graphrun_kernels::worker::Lease;
use graphrun_kernels::{Comparison, LocalPoison, Zeros};

use super::run::{RunOutput, Runnable, output};
use super::script_files::{add_inputs, output_path, with_inputs};
use crate::input::Format;
use crate::sweep::{demand_or_fault, stored_output};
use crate::targets::judge::Judge;

/// Judges the outputs of the run node `run`.
pub(super) fn demand(
    runnable: &Runnable,
    lease: &mut Lease,
    run: Digest,
    ran: &RunOutput,
    judge: &Judge,
) -> Result<Comparison> {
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
    let (_, judged) = demand_or_fault(cx, &action, |runs| {
        add_inputs(cx, &mut runs.action.tree, &inputs)?;
        for (slot, file) in runnable.work.outputs().zip(output_files(runnable, lease, ran)?) {
            runs.action.tree.add_bytes(output_path(&slot.buffer.name), file, false);
        }
        let mismatch = judge.verdict(runs)?;
        let checked = runnable.job.buffer(buffer).map_or(0, |buffer| buffer.layout.count());
        Ok(Comparison { checked, worst_error: 0.0, mismatch, zeros: Zeros::Fail })
    })?;
    judged
}

/// Each output as a `.npy` file, from the store if it is there, and else from a worker.
fn output_files(runnable: &Runnable, lease: &mut Lease, ran: &RunOutput) -> Result<Vec<Vec<u8>>> {
    if !ran.files.is_empty() {
        return ran.files.iter().map(|file| stored_output(runnable.cx, file.blob)).collect();
    }
    let files = runnable.with_outputs(lease, LocalPoison::NAN, |worker| {
        let file = |slot| Ok(output(worker, slot)?.encode(Format::Npy)?);
        runnable.work.outputs().map(|slot| &slot.buffer).map(file).collect()
    })?;
    files.map_err(Error::msg)
}

//! The node in which a user's script decides whether a variant's output is right.

use std::fs;

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node};
use graphrun_kernels::worker::{Lease, Worker};
use graphrun_kernels::{Comparison, Fault, LocalPoison, Zeros};

use super::run::{RunOutput, Runnable, output};
use super::script_files::{output_path, sandbox, with_inputs};
use crate::input::array::Format;
use crate::sweep::ValidationOutcome;
use crate::targets::judge::Judge;

/// Judges the outputs of the run node `run`.
pub(super) fn demand(
    runnable: &Runnable,
    lease: &mut Lease,
    run: Digest,
    ran: &RunOutput,
    Judge { buffer, script }: &Judge,
) -> Result<ValidationOutcome> {
    let (cx, inputs) = (runnable.cx, Vec::from_iter(&runnable.work.script_inputs));
    let key = Key::new(Kind::Validate, "judge 1")
        .text("buffer", buffer)
        .text("command", script.command_line());
    let (located, key) = script.locate(&cx.files, with_inputs(key, &inputs))?;
    let (published, key) = match &ran.files[..] {
        [] => ("", key.content("the launch", runnable.identity())),
        files => {
            let blobs = Vec::from_iter(files.iter().map(|file| (&file.buffer, file.blob)));
            ("published ", key.content("the outputs", Digest::of_value(&blobs)))
        }
    };
    let node = Node::new(format!("{published}{buffer} of {}", runnable.name), key).after([run]);
    cx.demand(&node, || {
        let sandbox = sandbox(cx, &inputs)?;
        let files = match output_files(runnable, lease, ran)? {
            Ok(files) => files,
            Err(fault) => return Ok(ValidationOutcome(Err(fault))),
        };
        for (slot, file) in runnable.work.outputs().zip(files) {
            fs::write(sandbox.folder().join(output_path(&slot.buffer.name)), file)?;
        }
        let mismatch = located.judge(cx, &sandbox, buffer)?;
        let checked = runnable.job.buffer(buffer).map_or(0, |buffer| buffer.layout.count());
        Ok(ValidationOutcome(Ok(Comparison {
            checked,
            worst_error: 0.0,
            mismatch,
            zeros: Zeros::Fail,
        })))
    })
}

/// Each output as a `.npy` file, from the store if it is there, and else from a worker.
fn output_files(
    runnable: &Runnable,
    lease: &mut Lease,
    ran: &RunOutput,
) -> Result<Result<Vec<Vec<u8>>, Fault>> {
    if !ran.files.is_empty() {
        let files: Option<_> =
            ran.files.iter().map(|file| runnable.cx.store().blob(file.blob)).collect();
        return files.map(Ok).context("an output has vanished from the store; run again");
    }
    runnable.ensure_loads(lease)?;
    lease.attempt(|worker: &mut Worker| {
        if !worker.has_launched(&runnable.job, LocalPoison::NAN) {
            runnable.launch(worker, LocalPoison::NAN)?;
        }
        let file = |slot| Ok(output(worker, slot)?.encode(Format::Npy)?);
        runnable.work.outputs().map(|slot| &slot.buffer).map(file).collect()
    })
}

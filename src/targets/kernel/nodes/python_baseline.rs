//! Times a baseline that is a Python function, in the user's own interpreter.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use graphrun_graph::{Key, Kind};
use graphrun_kernels::{Timing, TimingLock};
use serde_json::json;

use super::reference::{answer_error, call_tree, inputs_of};
use super::run::{Runnable, with_timing};
use super::script_files::{add_inputs, output_path, with_inputs};
use crate::sweep::{BaselineSamples, stored_output};
use crate::targets::kernel::model::{PythonBaseline, Work};
use crate::targets::program::host;
use crate::targets::step;

const TIMES: &str = "times.json";

/// Times the function on the inputs of a finalist, and checks its answer by the checks of `work`.
pub fn time(
    name: &str,
    PythonBaseline { script, takes_tensors }: &PythonBaseline,
    (finalist, work): (&Runnable, &Work),
    (variables, timing): (&crate::input::Values, &Timing),
) -> Result<BaselineSamples> {
    let &Runnable { cx, device, .. } = finalist;
    cx.require_local("a Python baseline")?;
    let (inputs, checked) =
        (inputs_of(work), Vec::from_iter(work.checks.iter().map(|check| &check.rule.buffer)));
    let buffers = || work.buffers.iter().map(|slot| &slot.buffer);
    let request = json!({
        "outputs": Vec::from_iter(work.outputs().map(|slot| &slot.buffer.name)),
        "needed": checked,
        "variables": variables,
        "timing": {
            "tensors": takes_tensors,
            "gpu": device.is_gpu().then_some(&device.name),
            "types": BTreeMap::from_iter(buffers().map(|buffer| (&buffer.name, buffer.element.to_string()))),
            "warmup": timing.warmup,
            "repeats": timing.repeats,
            "flush_bytes": if timing.is_cold(device) { device.flush_bytes() } else { 0 },
        },
    });
    let outputs =
        Vec::from_iter(checked.iter().map(|name| output_path(name)).chain([TIMES.into()]));
    let key = with_timing(host::add_to(Key::new(Kind::Run, "python baseline 2")), timing, device);
    let mut action = script.action(
        &cx.files,
        with_inputs(key, "", &inputs),
        call_tree(cx, script, &outputs, Some(request))?,
    )?;
    (action.name, action.uses_drivers) = (name.into(), true);
    let (_, files) = action.demand(cx, |runs| {
        add_inputs(cx, &mut runs.action.tree, "", &inputs)?;
        let _quiet = TimingLock::whole_machine(Some(device))?;
        step::execute(cx, script, runs, &outputs)
    })?;
    let blob = |path: &str| {
        files.get(path).map(|file| file.digest).with_context(|| format!("{path} is a folder"))
    };
    for check in &work.checks {
        let error = answer_error(cx, work, check, blob(&output_path(&check.rule.buffer))?)?;
        ensure!(error.is_none(), "{}", error.unwrap_or_default());
    }
    let times_ms = serde_json::from_slice(&stored_output(cx, blob(TIMES)?)?)?;
    Ok(BaselineSamples { times_ms, is_checked: !work.checks.is_empty() })
}

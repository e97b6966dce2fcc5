//! Runs a target's reference, which is a kernel or a script, and turns its outputs into checks.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind};
use graphrun_kernels::{Buffer, Fault, HeaderSearch, Status};
use parking_lot::Mutex;

use super::run::{RunPurpose, Runnable};
use super::script_files::{add_inputs, output_path, with_inputs};
use crate::input::{Array, Place};
use crate::recipe::Context;
use crate::results::{LOG_LINES, excerpt};
use crate::sweep::{CheckRule, Data, catch_fault, stored_output};
use crate::targets::kernel::model::{Reference, ScriptInput, Work};
use crate::targets::script::Script;
use crate::targets::step;

/// A reference's outputs, by their names.
type Answers = HashMap<String, Arc<Data>>;

/// The answers for one problem. A script has one for each distinct set of inputs.
#[derive(Default)]
pub struct References(Mutex<HashMap<Option<Digest>, Arc<Answers>>>);

impl References {
    /// Gives a variant the checks that its reference stands for. `label` names the problem.
    pub fn add_checks(&self, cx: &Context, label: &str, work: &mut Work) -> Result<()> {
        let Some((reference, rules)) = work.reference.take() else { return Ok(()) };
        let inputs = Vec::from_iter(work.script_inputs.iter().filter(|input| !input.is_tuned));
        let key = with_inputs(Key::new(Kind::Post, "reference 2"), &inputs);
        let slot = matches!(*reference, Reference::Script(_)).then(|| key.digest());
        let place = match &*reference {
            Reference::Kernel(_, place) => place,
            Reference::Script(script) => &script.place,
        };
        let known = self.0.lock().get(&slot).cloned();
        let answers = match (known, &*reference) {
            (Some(answers), _) => answers,
            (_, Reference::Kernel(works, _)) => of_kernel(cx, label, works, &rules, place)?.into(),
            (_, Reference::Script(script)) => {
                of_script(cx, label, script, key, &rules, &inputs)?.into()
            }
        };
        self.0.lock().insert(slot, Arc::clone(&answers));
        for rule in rules {
            let output =
                work.outputs().map(|slot| &slot.buffer).find(|buffer| buffer.name == rule.buffer);
            let (Some(buffer), Some(answer)) = (output, answers.get(&rule.buffer)) else {
                return Err(place.error(format!("the reference has no output `{}`", rule.buffer)));
            };
            let check = rule.against(fitted(answer, buffer, place)?, &buffer.element);
            work.checks.push(check);
        }
        Ok(())
    }
}

/// An answer as values like the buffer's. NumPy's results often lose or gain an axis of length 1,
/// or come flat, so those count as the same shape.
fn fitted(answer: &Arc<Data>, buffer: &Buffer, place: &Place) -> Result<Arc<Data>> {
    let (array, wanted) =
        (answer.as_given().context("an answer is read from a file")?, buffer.layout.shape());
    let long_axes =
        |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|extent| *extent != 1));
    let fits = |(_, shape): &(_, Vec<usize>)| {
        let (axes, count) = (long_axes(shape), buffer.layout.count());
        axes == long_axes(&wanted)
            || axes == [count]
            || (wanted.len() == 1 && axes.iter().product::<usize>() == count)
    };
    let (kind, _) = array.grouped_like(&buffer.element).filter(fits).ok_or_else(|| {
        let Buffer { name, element, .. } = buffer;
        place.error(format!(
            "the reference gives {} for `{name}`, which is {element} {wanted:?}",
            array.describe()
        ))
    })?;
    Ok(answer.converted(buffer.name.clone(), kind.clone(), kind))
}

fn read(cx: &Context, name: &str, blob: Digest) -> Result<(String, Arc<Data>)> {
    let file = stored_output(cx, blob)?;
    let array =
        Array::decode(file).with_context(|| format!("cannot read the reference for `{name}`"))?;
    Ok((name.into(), Data::given(array)))
}

fn of_script(
    cx: &Context,
    label: &str,
    script: &Script,
    key: Key,
    rules: &[CheckRule],
    inputs: &[&ScriptInput],
) -> Result<Answers> {
    let outputs = Vec::from_iter(rules.iter().map(|rule| output_path(&rule.buffer)));
    let key = key.text("outputs", format!("{outputs:?}"));
    let mut action = script.action(&cx.files, key, script.tree(&cx.files, &outputs)?)?;
    action.name = format!("{label} reference").trim().into();
    let (_, files) = action.demand(cx, |runs| {
        add_inputs(cx, &mut runs.action.tree, inputs)?;
        step::execute(cx, script, runs, &outputs)
    })?;
    let answer = |(rule, path): (&CheckRule, &String)| {
        let file = files.get(path).with_context(|| format!("{path} is a folder"))?;
        read(cx, &rule.buffer, file.digest)
    };
    rules.iter().zip(&outputs).map(answer).collect()
}

fn of_kernel(
    cx: &Context,
    label: &str,
    works: &[Work],
    rules: &[CheckRule],
    place: &Place,
) -> Result<Answers> {
    let failed = |Fault { status, log }| {
        anyhow!(
            "{}: the reference failed ({status}):\n{}",
            place.line(),
            excerpt("  ", &log, LOG_LINES)
        )
    };
    let mut first_fault = None;
    for work in works {
        let (mut work, pool) = (work.clone(), cx.pool(work.programs[0].language)?);
        let (device, mut lease, name) = (pool.device(), pool.lease(), "reference".into());
        work.add_headers(&HeaderSearch::new(device), &cx.files)?;
        let runnable =
            match catch_fault(Runnable::prepare(cx, device, &mut lease, label, name, &work))? {
                Ok(runnable) => runnable,
                Err(fault) if matches!(fault.status, Status::Compile | Status::Skipped) => {
                    first_fault.get_or_insert(fault);
                    continue;
                }
                Err(fault) => return Err(failed(fault)),
            };
        let ran = catch_fault(runnable.run(&mut lease, RunPurpose::Outputs)?.1)?.map_err(failed)?;
        let is_needed = |name: &String| rules.iter().any(|rule| rule.buffer == *name);
        if let Some((_, sentence)) = ran.launched.unwritten.iter().find(|(name, _)| is_needed(name))
        {
            bail!("{}: in the reference, {sentence}", place.line());
        }
        let needed = ran.files.iter().filter(|file| is_needed(&file.buffer));
        return needed.map(|file| read(cx, &file.buffer, file.blob)).collect();
    }
    Err(first_fault.map_or_else(
        || anyhow!("{}: no variant lends the reference its parameters", place.line()),
        failed,
    ))
}

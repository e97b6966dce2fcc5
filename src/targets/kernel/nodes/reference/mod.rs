//! Runs a target's reference, and turns its outputs into checks. A reference is a kernel, a script
//! or a Python function.

mod answers;
mod kernel;
mod script;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind};
use graphrun_kernels::Buffer;
use parking_lot::Mutex;

use self::answers::Answers;
pub use self::answers::OtherData;
pub use self::script::{call_tree, inputs_of};
use super::script_files::with_inputs;
use crate::input::{ArrayType, Place};
use crate::recipe::Context;
use crate::sweep::{Check, CheckRule, Data};
use crate::targets::kernel::model::{Reference, Work};

/// The answers for one problem's own data. A script has one for each distinct set of inputs.
#[derive(Default)]
pub struct References(Mutex<HashMap<Option<Digest>, Arc<Answers>>>);

impl References {
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Gives a variant the checks that its reference stands for. `label` names the problem.
    pub fn add_checks(&self, cx: &Context, label: &str, work: &mut Work) -> Result<()> {
        let Some((reference, rules)) = work.reference.take() else { return Ok(()) };
        let inputs = with_inputs(Key::new(Kind::Post, ""), "", &inputs_of(work));
        let slot = matches!(*reference, Reference::Script(_)).then(|| inputs.digest());
        let known = self.0.lock().get(&slot).cloned();
        let answers = match (known, &*reference) {
            (Some(answers), _) => answers,
            (_, Reference::Kernel(works, place)) => {
                kernel::answers(cx, label, works, &rules, place)?.into()
            }
            (_, Reference::Script(script)) => {
                script::answers(cx, label, script, work, &rules)?.into()
            }
        };
        self.0.lock().insert(slot, Arc::clone(&answers));
        add_checks(work, &rules, &answers, reference.place())
    }
}

impl OtherData<'_> {
    /// Takes a variant's work before its reference has run, and returns its work on the other data,
    /// with checks. Returns `None` if the reference does not survive that data.
    pub fn work(&self, cx: &Context, label: &str, own: &Work) -> Result<Option<Work>> {
        let mut work = own.redrawn(self.draw);
        let Some((reference, rules)) = work.reference.take() else { return Ok(Some(work)) };
        let answers = match &*reference {
            Reference::Kernel(works, _) => kernel::other_answers(cx, label, works, &rules, self)?,
            Reference::Script(script) => {
                script::other_answers(cx, label, script, own, &rules, self)?
            }
        };
        let fit = |answers| add_checks(&mut work, &rules, &answers, reference.place()).is_ok();
        Ok(answers.is_some_and(fit).then_some(work))
    }
}

/// Whether a reference that is built like `other` gives an answer, and one that the checks of
/// `work` reject.
pub fn disagrees(cx: &Context, label: &str, work: &Work, other: Work) -> Result<bool> {
    let Some(answers) = kernel::answers_if_any(cx, label, other)? else { return Ok(false) };
    for check in &work.checks {
        let buffer = work.buffer(&check.rule.buffer);
        let Some((answer, buffer)) = answers.get(&check.rule.buffer).zip(buffer) else { continue };
        let Some(answer) = fitted(answer, buffer) else { continue };
        if !check.rule.accepts(answer.load(cx)?.items(), check.reference.load(cx)?.items()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What is wrong with the array that a function has stored for one of the checks of `work`, if anything.
pub fn answer_error(
    cx: &Context,
    work: &Work,
    check: &Check,
    blob: Digest,
) -> Result<Option<String>> {
    let (name, answer) = answers::read(cx, &check.rule.buffer, blob)?;
    let Some((answer, buffer)) =
        work.buffer(&name).and_then(|buffer| Some((fitted(&answer, buffer)?, buffer)))
    else {
        let given = answer.as_given().map(ArrayType::describe).unwrap_or_default();
        return Ok(Some(format!("it gives {given}, which does not fit `{name}`")));
    };
    let (answer, reference) = (answer.load(cx)?, check.reference.load(cx)?);
    Ok(check.rule.compare(&buffer.layout.shape(), answer.items(), reference.items()).mismatch)
}

fn add_checks(
    work: &mut Work,
    rules: &[CheckRule],
    answers: &Answers,
    place: &Place,
) -> Result<()> {
    for rule in rules {
        let (Some(buffer), Some(answer)) = (work.buffer(&rule.buffer), answers.get(&rule.buffer))
        else {
            return Err(place.error(format!("the reference has no output `{}`", rule.buffer)));
        };
        let reference = fitted(answer, buffer).ok_or_else(|| {
            let (Buffer { name, element, layout, .. }, given) = (buffer, answer.as_given());
            let (given, shape) =
                (given.map(ArrayType::describe).unwrap_or_default(), layout.shape());
            place.error(format!(
                "the reference gives {given} for `{name}`, which is {element} {shape:?}"
            ))
        })?;
        work.checks.push(rule.against(reference, &buffer.element));
    }
    Ok(())
}

/// An answer as values like the buffer's, if it fits. NumPy's results often lose or gain an axis of
/// length 1, or come flat, so those count as the same shape.
fn fitted(answer: &Arc<Data>, buffer: &Buffer) -> Option<Arc<Data>> {
    let (array, wanted) = (answer.as_given()?, buffer.layout.shape());
    let long_axes =
        |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|extent| *extent != 1));
    let fits = |(_, shape): &(_, Vec<usize>)| {
        let (axes, count) = (long_axes(shape), buffer.layout.count());
        axes == long_axes(&wanted)
            || axes == [count]
            || (wanted.len() == 1 && axes.iter().product::<usize>() == count)
    };
    let (kind, _) = array.grouped_like(&buffer.element).filter(fits)?;
    Some(answer.converted(buffer.name.clone(), kind.clone(), kind))
}

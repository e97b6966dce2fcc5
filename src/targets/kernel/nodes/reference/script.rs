//! Runs a reference that is a script or a Python function.

use anyhow::{Context as _, Result};
use graphrun_graph::{Key, Kind};
use serde_json::{Value, json};

use super::answers::{Answers, OtherData, read};
use crate::action::{Action, Runs, Tree};
use crate::recipe::{Context, Listing};
use crate::sweep::{CheckRule, TIMEOUT};
use crate::targets::kernel::model::{ReferenceScript, ScriptInput, Work};
use crate::targets::kernel::nodes::script_files::{add_inputs, output_path, with_inputs};
use crate::targets::script::Script;
use crate::targets::step;

/// The seconds that Python gets to start, before the time of the first case counts.
const START_SECONDS: f64 = TIMEOUT;

/// The arguments that a reference gets. The right answer cannot depend on a tuned one.
pub fn inputs_of(work: &Work) -> Vec<&ScriptInput> {
    work.script_inputs.iter().filter(|input| !input.is_tuned).collect()
}

/// One set of inputs to answer.
struct Case<'a> {
    /// The folder of its `in/` and `out/`, which is empty or ends with a slash.
    folder: String,
    work: &'a Work,
    /// The audit's data may keep a reference busy for ever, so it has a limit.
    seconds: Option<f64>,
}

/// The answers on the problem's own data. Any failure is the user's to mend.
pub(super) fn answers(
    cx: &Context,
    label: &str,
    reference: &ReferenceScript,
    work: &Work,
    rules: &[CheckRule],
) -> Result<Answers> {
    let cases = [Case { folder: String::new(), work, seconds: None }];
    let mut action = action(cx, Kind::Post, reference, &cases, rules)?;
    action.name = format!("{label} reference").trim().into();
    let outputs = cases[0].outputs(rules);
    let (_, files) = action.demand(cx, |runs| {
        add_cases(cx, runs, &cases)?;
        step::execute(cx, &reference.script, runs, &outputs)
    })?;
    cases[0].read(cx, rules, &files)
}

/// The answers on other data, if the reference survives it. `own` is the work on the problem's data.
pub(super) fn other_answers(
    cx: &Context,
    label: &str,
    reference: &ReferenceScript,
    own: &Work,
    rules: &[CheckRule],
    OtherData { draw, all, .. }: &OtherData,
) -> Result<Option<Answers>> {
    let position = all.iter().position(|other| other == *draw).filter(|_| reference.is_function());
    let draws = if position.is_some() { all } else { std::slice::from_ref(*draw) };
    let works = Vec::from_iter(draws.iter().map(|draw| own.redrawn(draw)));
    let cases = Vec::from_iter(works.iter().enumerate().map(|(at, work)| Case {
        folder: if position.is_some() { format!("case-{at}/") } else { String::new() },
        work,
        seconds: Some(work.timeout),
    }));
    let mut action = action(cx, Kind::Audit, reference, &cases, rules)?;
    let data = if position.is_some() { "the audit's data" } else { &draw.name };
    action.name = format!("{label} reference on {data}").trim().into();
    let start = if reference.is_function() { START_SECONDS } else { 0.0 };
    action.limit = Some(start + works.iter().map(|work| work.timeout).sum::<f64>());
    let (_, files) = action.demand(cx, |runs| {
        add_cases(cx, runs, &cases)?;
        // A function's answers are whole even if a later case has ended its interpreter.
        let are_whole = reference.script.run(runs)?.status.success() || reference.is_function();
        let mut files = Listing::new();
        for path in cases.iter().filter(|_| are_whole).flat_map(|case| case.outputs(rules)) {
            files.extend(runs.collect(&path)?.into_iter().flatten());
        }
        Ok(files)
    })?;
    let case = &cases[position.unwrap_or(0)];
    let is_answered = case.outputs(rules).iter().all(|path| files.contains_key(path));
    is_answered.then(|| case.read(cx, rules, &files)).transpose()
}

fn action(
    cx: &Context,
    kind: Kind,
    ReferenceScript { script, variables }: &ReferenceScript,
    cases: &[Case],
    rules: &[CheckRule],
) -> Result<Action> {
    let add = |key, case: &Case| with_inputs(key, &case.folder, &inputs_of(case.work));
    let outputs = Vec::from_iter(cases.iter().flat_map(|case| case.outputs(rules)));
    let key = cases.iter().fold(Key::new(kind, "reference 2"), add);
    let request = variables.as_ref().map(|variables| {
        json!({
            "cases": Vec::from_iter(cases.iter().map(|case| (&case.folder, case.seconds))),
            "outputs": Vec::from_iter(cases[0].work.outputs().map(|slot| &slot.buffer.name)),
            "needed": Vec::from_iter(rules.iter().map(|rule| &rule.buffer)),
            "variables": variables,
        })
    });
    let tree = call_tree(cx, script, &outputs, request)?;
    script.action(&cx.files, key.text("outputs", format!("{outputs:?}")), tree)
}

/// A script's files. A function also gets the program that calls it, and the request for that program.
pub fn call_tree(
    cx: &Context,
    script: &Script,
    outputs: &[String],
    request: Option<Value>,
) -> Result<Tree> {
    let mut tree = script.tree(&cx.files, outputs)?;
    if let Some(request) = request {
        tree.add_bytes(".call.json".into(), request.to_string().into(), false);
        tree.add_bytes(ReferenceScript::CALLER.into(), include_bytes!("call.py").into(), false);
        if request.get("timing").is_some() {
            tree.add_bytes(".timing.py".into(), include_bytes!("timing.py").into(), false);
        }
    }
    Ok(tree)
}

fn add_cases(cx: &Context, runs: &mut Runs, cases: &[Case]) -> Result<()> {
    let add =
        |case: &Case| add_inputs(cx, &mut runs.action.tree, &case.folder, &inputs_of(case.work));
    cases.iter().try_for_each(add)
}

impl Case<'_> {
    fn outputs(&self, rules: &[CheckRule]) -> Vec<String> {
        rules.iter().map(|rule| self.folder.clone() + &output_path(&rule.buffer)).collect()
    }

    fn read(&self, cx: &Context, rules: &[CheckRule], files: &Listing) -> Result<Answers> {
        let answer = |(rule, path): (&CheckRule, String)| {
            let file = files.get(&path).with_context(|| format!("{path} is a folder"))?;
            read(cx, &rule.buffer, file.digest)
        };
        rules.iter().zip(self.outputs(rules)).map(answer).collect()
    }
}

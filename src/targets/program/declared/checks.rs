//! Checks the files that a program's run has written.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Plain};
use graphrun_kernels::{Status, Zeros};

use super::spec::DeclaredProgram;
use crate::action::{Origin, Runs};
use crate::input::{Array, Values};
use crate::recipe::{Context, Listing};
use crate::sweep::{Check, CheckSpec, Data, SweepTrial, compare_stored, fault, stored_output};
use crate::targets::judge::Judge;

/// What one output must be.
pub enum Expected {
    Array(Check),
    /// The output of this name, which is no array, must have this content.
    Bytes(String, Digest),
}

/// Reads one problem's references. `trusted` holds the outputs of the reference variant.
pub fn expected(
    cx: &Context,
    spec: &DeclaredProgram,
    vars: &Values,
    trusted: &Listing,
) -> Result<Vec<Expected>> {
    let of_check = |CheckSpec { rule, file }: &CheckSpec| {
        let name = &rule.buffer;
        let of_reference = || {
            let missing = || spec.place.at("reference").error(format!("{name} is no file"));
            anyhow::Ok(trusted.get(name).ok_or_else(missing)?.digest)
        };
        if !name.ends_with(".npy") {
            let Some(file) = file else {
                return Ok(Expected::Bytes(name.clone(), of_reference()?));
            };
            let path = file.file.resolve(vars);
            let missing = || file.file.place.error(cx.files.missing(&path));
            return Ok(Expected::Bytes(
                name.clone(),
                cx.files.content(&path)?.ok_or_else(missing)?.digest,
            ));
        }
        let data: Arc<Data> = match file {
            Some(file) => file.read(cx, vars)?,
            None => {
                let bytes = stored_output(cx, of_reference()?)?;
                Data::given(
                    Array::decode(bytes).with_context(|| format!("the reference's {name}"))?,
                )
            }
        };
        let kind = data.load(cx)?.element.clone();
        Ok(Expected::Array(rule.against(data, &kind)))
    };
    spec.checks.iter().map(of_check).collect()
}

/// Checks the `files` of the node `run`, and notes in the trial what was compared. A wrong
/// answer is a fault.
pub fn check(
    cx: &Context,
    (expected, judges): (&[Expected], &[Judge]),
    name: &str,
    (run, files): (Digest, &Listing),
    tried: &mut SweepTrial,
) -> Result<()> {
    let (mut complaints, trial) = (Vec::new(), &mut tried.trial);
    for expected in expected {
        match expected {
            Expected::Bytes(output, digest) => {
                trial.validated += 1;
                if files.get(output).map(|file| file.digest) != Some(*digest) {
                    complaints.push(format!("{output} differs from its reference"));
                }
            }
            Expected::Array(check) => {
                let Some(file) = files.get(&check.buffer) else {
                    complaints.push(format!("{} is no file", check.buffer));
                    continue;
                };
                let comparison = compare_stored(cx, name, check, file.digest, run)?;
                trial.validated += comparison.checked;
                let worst = trial.worst_error.unwrap_or(0.0).max(comparison.worst_error);
                trial.worst_error = Some(worst).filter(|error| error.is_finite());
                complaints.extend(comparison.mismatch);
                if comparison.zeros != Zeros::Fail {
                    tried.weak_checks.push((check.buffer.clone(), comparison.zeros));
                }
            }
        }
    }
    for judge in judges {
        trial.validated += 1;
        complaints.extend(ask(cx, judge, name, run, files)?);
    }
    ensure!(complaints.is_empty(), fault(Status::Wrong, complaints.join("\n")));
    Ok(())
}

fn ask(
    cx: &Context,
    judge: &Judge,
    name: &str,
    run: Digest,
    files: &Listing,
) -> Result<Option<String>> {
    let mut tree = judge.script.tree(&cx.files, &[])?;
    for (path, content) in files {
        tree.add(format!("out/{path}"), *content, Origin::Stored);
    }
    let key = Key::new(Kind::Validate, "program judge 2").text("output", &judge.buffer);
    let mut action = judge.script.action(&cx.files, key, tree)?;
    (action.name, action.after) = (format!("{} of {name}", judge.buffer), vec![run]);
    let verdict = |runs: &mut Runs| Ok(judge.verdict(runs)?.map_or(Ok(Plain(())), Err));
    Ok(action.demand(cx, verdict)?.1.err())
}

//! Checks the files that a program's run has written.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Plain};
use graphrun_kernels::{DataType, Status};

use super::spec::WholeProgram;
use crate::action::{Action, Origin, Runs};
use crate::input::{Array, Values};
use crate::recipe::{Context, Listing};
use crate::sweep::{
    Cause, Check, CheckSpec, CheckTests, Data, Subject, Weakness, compare_stored, fault,
    stored_output,
};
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
    spec: &WholeProgram,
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
            Some(file) => file.never_raw().read(cx, vars)?,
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

/// All the checks of one problem.
pub struct Checks<'a> {
    pub cx: &'a Context<'a>,
    pub expected: Vec<Expected>,
    pub judges: &'a [Judge],
}

/// What was compared in outputs that have passed.
#[derive(Default)]
pub struct Compared {
    pub elements: usize,
    pub worst_error: Option<f64>,
}

impl Checks<'_> {
    /// Checks the `files` of the node `run`, in nodes of this kind and name. A wrong answer is a fault.
    pub fn check(
        &self,
        (kind, name): (Kind, &str),
        run: Digest,
        files: &Listing,
    ) -> Result<Compared> {
        let (mut complaints, mut compared) = (Vec::new(), Compared::default());
        for expected in &self.expected {
            match expected {
                Expected::Bytes(output, digest) => {
                    compared.elements += 1;
                    if files.get(output).map(|file| file.digest) != Some(*digest) {
                        complaints.push(format!("{output} differs from its reference"));
                    }
                }
                Expected::Array(check) => {
                    let Some(file) = files.get(&check.rule.buffer) else {
                        complaints.push(format!("{} is no file", check.rule.buffer));
                        continue;
                    };
                    let comparison =
                        compare_stored(self.cx, (kind, name), check, file.digest, run)?;
                    compared.elements += comparison.checked;
                    let worst = compared.worst_error.unwrap_or(0.0).max(comparison.worst_error);
                    compared.worst_error = Some(worst);
                    complaints.extend(comparison.mismatch);
                }
            }
        }
        for judge in self.judges {
            let mut action = self.action(judge, Key::new(kind, "program judge 3"), files)?;
            (action.name, action.after) = (format!("{} of {name}", judge.buffer), vec![run]);
            let verdict = |runs: &mut Runs| {
                let (path, array) = (format!("out/{}", judge.buffer), self.array(judge, files)?);
                Ok(judge.verdict(runs, &path, array.as_ref())?.map_or(Ok(Plain(())), Err))
            };
            compared.elements += 1;
            complaints.extend(action.demand(self.cx, verdict)?.1.err());
        }
        ensure!(complaints.is_empty(), fault(Status::Wrong, complaints.join("\n")));
        Ok(compared)
    }

    /// Offers impostors to each check. `files` are a valid variant's, and `label` names the problem.
    pub fn test(&self, label: &str, files: &Listing) -> Result<CheckTests> {
        let (cx, mut tests) = (self.cx, Vec::new());
        for expected in &self.expected {
            tests.push(match expected {
                Expected::Array(check) => {
                    check.weakness(cx, label, &self.output_type(check, files)?, &[])?
                }
                Expected::Bytes(output, digest) => (*digest == Digest::of("")).then(|| {
                    Weakness::new(output, format!("the right {output} is empty"), Cause::Answer)
                }),
            });
        }
        for judge @ Judge { buffer: name, .. } in self.judges {
            let mut action = self.action(judge, Key::new(Kind::Audit, "impostors 1"), files)?;
            action.name = format!("{label} test of the check of {name}").trim().into();
            let test = |runs: &mut Runs| {
                let path = format!("out/{name}");
                Ok(Plain(match &self.array(judge, files)? {
                    Some(answer) => {
                        let subject = Subject { name, answer, inputs: &[], is_unordered: true };
                        judge.weakness(cx, runs, &path, &subject)?
                    }
                    None => (files.contains_key(name) && judge.accepts(runs, &path, Vec::new())?)
                        .then(|| {
                            Weakness::new(
                                name,
                                format!("an empty file would pass for {name}"),
                                Cause::Tolerance,
                            )
                        }),
                }))
            };
            tests.push(action.demand(cx, test)?.1.0);
        }
        Ok(tests)
    }

    /// Only the check of this output, with a tighter default.
    pub fn tightened(&self, output: &str, files: &Listing) -> Result<Self> {
        let mut expected = Vec::new();
        for usual in &self.expected {
            if let Expected::Array(check) = usual
                && check.rule.buffer == output
            {
                expected
                    .extend(check.tightened(&self.output_type(check, files)?).map(Expected::Array));
            }
        }
        Ok(Self { cx: self.cx, expected, judges: &[] })
    }

    fn output_type(&self, check: &Check, files: &Listing) -> Result<DataType> {
        let file = files.get(&check.rule.buffer).context("a valid variant lacks an output")?;
        Ok(Array::decode(stored_output(self.cx, file.digest)?)?.element)
    }

    /// The judged output, if it is an array.
    fn array(&self, Judge { buffer, .. }: &Judge, files: &Listing) -> Result<Option<Array>> {
        let file = files.get(buffer).filter(|_| buffer.ends_with(".npy"));
        let bytes = file.map(|file| stored_output(self.cx, file.digest)).transpose()?;
        Ok(bytes.and_then(|bytes| Array::decode(bytes).ok()))
    }

    fn action(
        &self,
        Judge { buffer, script }: &Judge,
        key: Key,
        files: &Listing,
    ) -> Result<Action> {
        let mut tree = script.tree(&self.cx.files, &[])?;
        for (path, content) in files {
            tree.add(format!("out/{path}"), *content, Origin::Stored);
        }
        script.action(&self.cx.files, key.text("output", buffer), tree)
    }
}

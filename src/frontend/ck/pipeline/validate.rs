//! Checks a run's outputs against their references, or records them as the references.

use std::fs;

use anyhow::{Context as _, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Plain};
use serde::Serialize;
use serde_json::Value;

use super::compare::{compare, forbid_nan};
use super::references::{RECORDED_FROM, References, write};
use super::run::Execution;
use super::state::Pipeline;
use crate::action::{Origin, ROOT};
use crate::frontend::ck::program::threshold;
use crate::input::paths::confined;
use crate::input::refusal;
use crate::recipe::Listing;
use crate::sweep::stored_output;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Validation {
    /// The manifest names no file to check.
    #[default]
    None,
    /// This run is the reference, so it has been compared with nothing.
    Recorded,
    /// A `--set` has changed the answer, and there is no reference for that.
    Differs,
    Passed,
}

#[derive(Clone, Default)]
pub struct ValidationReport {
    pub validation: Validation,
    /// The files that were checked against the references.
    pub files: Vec<String>,
    pub references: References,
    /// Whether any of the checked files had something in it.
    pub has_output: bool,
    pub worst: f64,
    /// Each checked file's reference.
    pub answers: Vec<Vec<u8>>,
}

impl ValidationReport {
    /// Whether anything was compared with a reference.
    pub fn is_checked(&self) -> bool {
        self.validation == Validation::Passed && self.has_output
    }
}

impl<'a> Pipeline<'a> {
    /// The names of the files that must match their references.
    pub fn checked_files(&self) -> &'a [String] {
        let of_command = &self.invocation.command.run_time.run_correctness_output_files;
        let of_program = &self.program.meta.run_correctness_output_files;
        if of_command.is_empty() { of_program } else { of_command }
    }

    /// A variant is given the references of the `plain` program, and never records any. If that has
    /// none, its own outputs serve.
    pub fn validate(
        &mut self,
        run: &Execution,
        plain: Option<&ValidationReport>,
    ) -> Result<ValidationReport> {
        let (cx, options, names) = (self.cx, &self.program.choices.ck, self.checked_files());
        let mut report = ValidationReport::default();
        if names.is_empty() && options.record {
            return Err(refusal("--record: the command has no `run_correctness_output_files`"));
        } else if names.is_empty() || options.skip_output_validation {
            return Ok(report);
        }
        (report.files, report.references) =
            (names.into(), self.references(plain.map(|plain| &plain.references))?);
        let References { folder, are_shipped } = report.references.clone();
        let (mark, record) = (folder.join(RECORDED_FROM), options.record && plain.is_none());
        if are_shipped && record {
            return Err(refusal(format!(
                "--record: the references in {} are the repository's, which graphrun never writes to",
                folder.display()
            )));
        }
        let recording = !are_shipped && plain.is_none() && (record || !mark.exists());
        let mut new_references = Vec::new();
        let unrecorded =
            plain.filter(|plain| plain.validation == Validation::Differs && !are_shipped);
        for (position, name) in names.iter().enumerate() {
            let unwritten =
                || format!("the run wrote no {name}, which `run_correctness_output_files` names");
            let output = self.read(name)?.with_context(unwritten)?;
            let path = folder.join(confined(name).unwrap_or_else(|| name.replace('/', "_")));
            let advice =
                if are_shipped { "" } else { "; if the change is meant, make again with --record" };
            let reference = match (recording, unrecorded) {
                (true, _) => None,
                (_, Some(plain)) => plain.answers.get(position).cloned(),
                _ => Some(cx.files.read(&path)?.with_context(|| {
                    format!("the reference {} does not exist{advice}", path.display())
                })?),
            };
            let failure = || match recording {
                true => format!("{name} cannot be recorded as a reference"),
                false if unrecorded.is_some() && reference.is_none() => {
                    format!("{name} is no answer")
                }
                false if unrecorded.is_some() => format!("{name} differs from the plain run's"),
                false => format!("{name} failed validation against {}{advice}", path.display()),
            };
            let difference =
                self.check(name, &output, reference.as_deref(), run).with_context(failure)?;
            report.worst = report.worst.max(difference);
            report.has_output |= !output.is_empty();
            report.answers.push(reference.unwrap_or_else(|| output.clone()));
            new_references.extend(recording.then_some((path, output)));
        }
        for outputs in &run.times.sampled.outputs {
            self.check_other_run(run, &report, outputs)
                .context("a timed run gave another answer")?;
        }
        let identity = run.identity.to_string().into_bytes();
        if recording && !cx.run.policy.dry_run {
            let _ = fs::remove_file(&mark);
            for (path, bytes) in new_references.iter().chain([&(mark.clone(), identity.clone())]) {
                write(path, bytes)?;
                cx.files.read(path)?;
            }
        }
        let is_reference = recording || (!are_shipped && cx.files.read(&mark)? == Some(identity));
        report.validation = if is_reference { Validation::Recorded } else { Validation::Passed };
        Ok(report)
    }

    /// The checked files that the program itself writes, and that post-processing leaves alone. Only
    /// those can be checked in its other runs.
    pub fn direct_outputs(&self, run: &Execution) -> impl Iterator<Item = &'a String> {
        self.checked_files().iter().filter(move |name| {
            let path = self.locate(name);
            let now = self.tree.files.get(&path).map(|file| &file.content);
            run.times.timed.checked.contains(&path)
                && now.is_some()
                && now == run.written.get(&path)
        })
    }

    /// Checks the `outputs` of another run of the program that gave `run`.
    pub fn check_other_run(
        &self,
        run: &Execution,
        report: &ValidationReport,
        outputs: &Listing,
    ) -> Result<()> {
        for (name, reference) in report.files.iter().zip(&report.answers) {
            let path = self.locate(name);
            if self.direct_outputs(run).all(|direct| direct != name)
                || outputs.get(&path) == run.written.get(&path)
            {
                continue;
            }
            let file = outputs.get(&path).with_context(|| format!("it wrote no {name}"))?;
            let mut other = self.clone();
            other.tree.add(path, *file, Origin::Stored);
            let output = stored_output(self.cx, file.digest)?;
            other.check(name, &output, Some(reference), run).with_context(|| name.clone())?;
        }
        Ok(())
    }

    /// Checks one output, and returns its largest difference from the reference. An output that is
    /// being recorded is compared with itself, which still rejects a NaN.
    fn check(
        &mut self,
        name: &str,
        output: &[u8],
        reference: Option<&[u8]>,
        run: &Execution,
    ) -> Result<f64> {
        let (reference, threshold) = (reference.unwrap_or(output), threshold(&self.variables)?);
        let key = Key::new(Kind::Validate, "ck comparison 1")
            .content(name, Digest::of(output))
            .content("the reference", Digest::of(reference))
            .text("threshold", threshold.map(|threshold| threshold.to_string()).unwrap_or_default())
            .text("left to a hook", run.checker.is_some());
        let Plain(difference) =
            self.cx.demand(&Node::new(name, key).after(self.latest.clone()), || {
                if threshold.is_some() || run.checker.is_some() {
                    forbid_nan(output)?;
                }
                if run.checker.is_some() { Ok(0.0) } else { compare(output, reference, threshold) }
                    .map(Plain)
            })?;
        if let Some(script) = &run.checker {
            self.check_by_hook(script, name, reference)?;
        }
        Ok(difference)
    }

    /// Has `ck_check_output` judge an output. What that hook writes is dropped.
    fn check_by_hook(&mut self, script: &str, name: &str, reference: &[u8]) -> Result<()> {
        let earlier = self.tree.clone();
        let at = format!("reference/{}", name.rsplit('/').next().unwrap_or(name));
        let files =
            [("file1", format!("{ROOT}/{}", self.locate(name))), ("file2", format!("{ROOT}/{at}"))];
        self.tree.add_bytes(at, reference.into(), false);
        let result = self.call(Kind::Validate, script, "ck_check_output", &files)?.result;
        self.tree = earlier;
        let passed =
            matches!(result["failed"], Value::Null | Value::Bool(false)) || result["failed"] == 0;
        let reason = result["fail_reason"].as_str().unwrap_or("ck_check_output says so");
        ensure!(passed, "{}", reason.trim());
        Ok(())
    }
}

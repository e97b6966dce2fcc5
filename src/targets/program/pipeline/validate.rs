//! Checks a run's outputs against their references, or records them as the references.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::compare::{compare, forbid_nan};
use super::run::Execution;
use super::state::Pipeline;
use crate::input::error::refusal;
use crate::input::paths::{STATE, confined};
use crate::targets::program::ck::meta::Reference;
use crate::targets::program::ck::repository::is_uid;
use crate::targets::program::ck::value::{or, text};
use crate::targets::program::ck_program::{Invocation, REPEAT, THRESHOLD, threshold};
use crate::targets::program::layout::ROOT;

/// A file beside recorded references, which identifies the execution that they came from.
const RECORDED_FROM: &str = ".recorded-from";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Validation {
    /// The manifest names no file to check.
    None,
    /// This run is the reference, so it has been compared with nothing.
    Recorded,
    Passed,
}

pub struct ValidationReport {
    pub validation: Validation,
    /// The files that were checked against those in the folder `references`.
    pub files: Vec<String>,
    pub references: PathBuf,
    /// Whether all the checked files were empty.
    pub empty: bool,
    pub worst: f64,
}

impl ValidationReport {
    /// Whether anything was compared with a reference.
    pub fn is_checked(&self) -> bool {
        self.validation == Validation::Passed && !self.empty
    }
}

#[derive(Serialize, Deserialize)]
struct Difference(f64);

impl Outcome for Difference {}

impl Pipeline<'_> {
    /// The folder in which CK keeps this run's references, relative to a repository's root.
    fn reference_folder(&self) -> Result<PathBuf> {
        let (files, run_time) = (&self.cx.files, &self.invocation.command.run_time);
        let uid = match &*run_time.program_output_uoa {
            "" => self.program.entry.uid(files)?.unwrap_or_else(|| {
                or(&self.program.meta.backup_data_uid, &self.program.entry.name).into()
            }),
            other if is_uid(other) => other.into(),
            other => self
                .repositories
                .require(&Reference::parse(other))?
                .uid(files)?
                .unwrap_or(other.into()),
        };
        let dataset = self.invocation.dataset.as_ref();
        let entry = dataset.and_then(|dataset| dataset.entry.as_ref());
        let dataset_uid =
            entry.map(|entry| anyhow::Ok(entry.uid(files)?.unwrap_or(entry.name.clone())));
        let mut parts =
            vec![self.invocation.name.into(), dataset_uid.transpose()?.unwrap_or_default()];
        if let Some(dataset) = dataset.filter(|dataset| !dataset.file.is_empty()) {
            match run_time.run_correctness_extra_keys_from_dataset_file_json.0
                && !dataset.variables.is_empty()
            {
                true => parts.extend(
                    dataset
                        .variables
                        .clone()
                        .sorted_by(|a, _, b, _| a.cmp(b))
                        .map(|(_, value)| text(&value)),
                ),
                false => parts.push(dataset.file.clone()),
            }
        }
        let value = |name: &str| self.variables.get(name).map(text);
        parts.extend(
            (!run_time.output_invariant_of_repeat.0).then(|| value(REPEAT).unwrap_or("1".into())),
        );
        parts.extend(run_time.run_correctness_vars.iter().filter_map(|name| value(name)));
        let plain = |name: String| name.replace(['/', '\0'], "_");
        Ok(Path::new("program.output")
            .join(plain(format!("program-uid-{uid}")))
            .join(plain(parts.join("-"))))
    }

    /// The folder for references that graphrun records. Any `--set` may change the right answer, so
    /// each that CK's own name leaves out gets a folder of its own.
    fn with_overrides(&self, folder: &Path) -> PathBuf {
        let Invocation { command, dataset, .. } = self.invocation;
        let usual =
            self.program.variables_with(&Default::default(), Some(command), dataset.as_ref());
        let overrides = self.program.choices.set.iter().filter(|(name, given)| {
            let usual = usual.get(name).or(self.program.meta.build_compiler_vars.get(name));
            ![THRESHOLD, REPEAT].contains(&name.as_str())
                && !command.run_time.run_correctness_vars.contains(name)
                && usual.is_none_or(|usual| text(usual) != *given)
        });
        let overrides: std::collections::BTreeMap<_, _> = overrides.cloned().collect();
        let mut name = folder.as_os_str().to_owned();
        if !overrides.is_empty() {
            name.push(format!("-set-{}", &Digest::of_value(&overrides).to_string()[..12]));
        }
        name.into()
    }

    pub fn validate(&mut self, run: &Execution) -> Result<ValidationReport> {
        let (cx, record) = (self.cx, self.invocation.records);
        let own = &self.invocation.command.run_time.run_correctness_output_files;
        let names =
            if own.is_empty() { &self.program.meta.run_correctness_output_files } else { own };
        let folder = self.reference_folder()?;
        let mut report = ValidationReport {
            validation: Validation::None,
            files: names.clone(),
            references: Path::new(STATE).join("ck").join(self.with_overrides(&folder)),
            empty: true,
            worst: 0.0,
        };
        if self.program.choices.ck.skip_output_validation {
            return Ok(ValidationReport { files: Vec::new(), ..report });
        }
        if names.is_empty() {
            return if record {
                Err(refusal("--record: the command has no `run_correctness_output_files`"))
            } else {
                Ok(report)
            };
        }
        let mut shipped = false;
        for candidate in self.repositories.roots.iter().map(|root| root.join(&folder)) {
            if !shipped && cx.files.names_in(&candidate)?.is_some() {
                (shipped, report.references) = (true, candidate);
            }
        }
        let (references, mark) = (report.references.clone(), report.references.join(RECORDED_FROM));
        if shipped && record {
            return Err(refusal(format!(
                "--record: the references in {} are the repository's, which graphrun never writes to",
                references.display()
            )));
        }
        let recording = !shipped && (record || !mark.exists());

        let mut new_references = Vec::new();
        for name in names {
            let unwritten =
                || format!("the run wrote no {name}, which `run_correctness_output_files` names");
            let output = self.tree.read(cx, &self.locate(name))?.with_context(unwritten)?;
            let path = references.join(confined(name).unwrap_or_else(|| name.replace('/', "_")));
            let advice =
                if shipped { "" } else { "; if the change is meant, make again with --record" };
            let reference = match recording {
                true => None,
                false => Some(cx.files.read(&path)?.with_context(|| {
                    format!("the reference {} does not exist{advice}", path.display())
                })?),
            };
            let failure = || match recording {
                true => format!("{name} cannot be recorded as a reference"),
                false => format!("{name} failed validation against {}{advice}", path.display()),
            };
            let difference =
                self.check(name, &output, reference.as_deref(), run).with_context(failure)?;
            (report.worst, report.empty) =
                (report.worst.max(difference), report.empty && output.is_empty());
            new_references.extend(recording.then_some((path, output)));
        }
        let identity = run.identity.to_string().into_bytes();
        if recording && !cx.run.policy.dry_run {
            // The mark is written last, so that a folder with a mark holds all its references.
            let _ = fs::remove_file(&mark);
            for (path, bytes) in new_references.iter().chain([&(mark.clone(), identity.clone())]) {
                write(path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
                cx.files.read(path)?;
            }
        }
        let is_reference = recording || (!shipped && cx.files.read(&mark)? == Some(identity));
        report.validation = if is_reference { Validation::Recorded } else { Validation::Passed };
        Ok(report)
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
        let Difference(difference) =
            self.cx.demand(&Node::new(name, key).after(self.latest.clone()), || {
                if threshold.is_some() || run.checker.is_some() {
                    forbid_nan(output)?;
                }
                if run.checker.is_some() { Ok(0.0) } else { compare(output, reference, threshold) }
                    .map(Difference)
            })?;
        if let Some(script) = &run.checker {
            let (earlier, at) = (
                self.tree.clone(),
                format!("reference/{}", name.rsplit('/').next().unwrap_or(name)),
            );
            self.tree.add_bytes(at.clone(), reference.into(), false);
            let files = [("file1", self.locate(name)), ("file2", at)];
            let files: Map<_, _> = files
                .into_iter()
                .map(|(key, path)| (key.into(), format!("{ROOT}/{path}").into()))
                .collect();
            let result = self.call(Kind::Validate, script, "ck_check_output", files)?.result;
            self.tree = earlier;
            if !matches!(&result["failed"], Value::Null | Value::Bool(false))
                && result["failed"] != 0
            {
                bail!(
                    "{}",
                    result["fail_reason"].as_str().unwrap_or("ck_check_output says so").trim()
                );
            }
        }
        Ok(difference)
    }
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}

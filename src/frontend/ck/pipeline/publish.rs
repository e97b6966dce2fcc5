//! Writes a program's results, and its summary for the terminal.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use super::finished::FinishedRun;
use super::stage::excerpt;
use super::timing::Clock;
use super::validate::Validation;
use crate::action::Origin;
use crate::frontend::ck::format::Variables;
use crate::input::{describe, encoding};
use crate::recipe::{Artifact, Product};
use crate::results::provenance::{self, Provenance};
use crate::results::{self, DeviceInfo, Results, indented};
use crate::sweep::SweepOutputs;

/// The file for everything that the commands printed, including the compilers' warnings.
const LOG: &str = "graphrun.log";
const TABLE: &str = "results.csv";
const MOST_SHOWN: usize = 20;

/// A program's `results.json`. It has the keys of a kernel target, and some of its own.
#[derive(Serialize)]
struct CkResults<'a> {
    #[serde(flatten)]
    usual: &'a Results,
    validation: Validation,
    /// The source of the time: `timer file` or `wall clock`.
    timed_by: &'static str,
    wall_time_ms: f64,
    exit_status: i32,
    variables: &'a Variables,
    characteristics: &'a Map<String, Value>,
}

impl FinishedRun<'_> {
    /// Collects the files to publish. This run is the winner of the `sweep`.
    pub fn publish(&self, sweep: SweepOutputs) -> Result<Product> {
        let Self { pipeline, built, run, report } = self;
        let results = CkResults {
            usual: &sweep.results,
            validation: report.validation,
            timed_by: if run.times.clock == Clock::Wall { "wall clock" } else { "timer file" },
            wall_time_ms: run.seconds * 1e3,
            exit_status: run.status,
            variables: &pipeline.variables,
            characteristics: &run.characteristics,
        };
        let (is_tuned, binary) = (pipeline.program.is_tuned(), pipeline.program.meta.binary());
        let (mut outputs, mut measurements) = (BTreeMap::new(), BTreeMap::new());
        for (path, file) in &pipeline.tree.files {
            let Some(name) = path.strip_prefix(&format!("{}/", pipeline.folder)) else { continue };
            let is_built =
                built.files.get(path).is_some_and(|earlier| earlier.content == file.content);
            if !matches!(file.origin, Origin::Stored)
                || (is_built && Some(name) != binary.as_deref())
            {
                continue;
            }
            let is_taken = [results::FILE, provenance::FILE, LOG].contains(&name)
                || (name == TABLE && is_tuned);
            let published = if is_taken { format!("program-{name}") } else { name.into() };
            // A file that is not validated may hold timings, so it counts as a measurement, which
            // need not be reproducible.
            let is_validated = report.files.iter().any(|file| file == name);
            let group = if is_validated { &mut outputs } else { &mut measurements };
            group.insert(published, Artifact::Stored(file.content));
        }
        measurements.insert(results::FILE.into(), Artifact::json(&results)?);
        if is_tuned {
            measurements.insert(TABLE.into(), sweep.table()?);
        }
        if !pipeline.log.is_empty() {
            measurements.insert(LOG.into(), Artifact::Bytes(pipeline.log.clone().into()));
        }
        let summary = if is_tuned { sweep.summary() } else { self.summary(&results)? };
        let provenance =
            Provenance::new(pipeline.cx, run.device.map(DeviceInfo::from), sweep.programs);
        provenance.publish(outputs, measurements, summary)
    }

    fn summary(&self, results: &CkResults) -> Result<String> {
        let Self { pipeline, run, report, .. } = self;
        let (Results { target, device, best, .. }, timed_by) = (results.usual, results.timed_by);
        let (files, references) = (report.files.join(", "), report.references.folder.display());
        let reason = match report.validation {
            Validation::None => String::new(),
            Validation::Recorded => format!(": recorded {files} in {references}"),
            Validation::Differs => {
                format!(": --set has changed {files}; if that is right, make again with --record")
            }
            Validation::Passed if !report.has_output => format!(": there is nothing in {files}"),
            Validation::Passed => format!(": {files} passed"),
        };
        let mut lines = vec![format!("results/{target} on {} ({})", device.name, device.kind)];
        for best in best {
            let (problem, time) = (describe(&best.problem), best.winner.describe_time());
            lines
                .push(format!("  {problem}  {time} by the {timed_by}  {}{reason}", best.verdict()));
            lines.extend(best.audit.doubts().map(|doubt| indented("  ", &doubt)));
        }
        if run.status != 0 {
            lines
                .push(format!("  it ended with status {}, which the manifest ignores", run.status));
        }
        let mut shown = vec![("it printed", run.printed.clone())];
        let of_command = &pipeline.invocation.command.print_files_after_run;
        for name in pipeline.program.meta.print_files_after_run.iter().chain(of_command) {
            let bytes = pipeline.read(name)?.unwrap_or_default();
            shown.push((name, encoding::decode(&bytes)));
        }
        for (label, text) in shown.iter().filter(|(_, text)| !text.trim().is_empty()) {
            lines.push(format!("  {label}:\n{}", indented("    ", &excerpt(text, MOST_SHOWN))));
        }
        Ok(lines.join("\n"))
    }
}

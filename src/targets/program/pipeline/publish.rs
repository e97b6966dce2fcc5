//! Writes a program's results, and its summary for the terminal.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_tune::Value as Parameter;
use serde::Serialize;
use serde_json::{Map, Value};

use super::run::Execution;
use super::state::Pipeline;
use super::validate::{Validation, ValidationReport};
use crate::input::values::Values;
use crate::recipe::target::{Artifact, Product};
use crate::results::provenance::{self, Provenance};
use crate::results::text::{figure, indented};
use crate::results::{self, Best, DeviceInfo, Results, Trial, VariantTiming};
use crate::targets::program::ck::value::{Variables, text};
use crate::targets::program::stage::node::excerpt;
use crate::targets::program::stage::tree::{Origin, Tree};

/// The file for everything that the commands printed, including the compilers' warnings.
const LOG: &str = "graphrun.log";
const MOST_SHOWN: usize = 20;

/// A program's `results.json`. It has the keys of a kernel target with one trial, and some of its
/// own.
#[derive(Serialize)]
struct ProgramResults<'a> {
    #[serde(flatten)]
    usual: Results,
    validation: Validation,
    /// The source of the time: `timer file` or `wall clock`.
    timed_by: &'static str,
    wall_time_ms: f64,
    exit_status: i32,
    variables: &'a Variables,
    characteristics: &'a Map<String, Value>,
}

fn positive(value: Option<&Value>) -> Option<f64> {
    text(value?).trim().parse().ok().filter(|number: &f64| *number > 0.0 && number.is_finite())
}

fn host() -> DeviceInfo {
    let (vendor, platform, driver) = Default::default();
    DeviceInfo {
        name: "the host".into(),
        kind: "cpu".into(),
        vendor,
        platform,
        driver,
        compute_units: 0,
    }
}

impl Pipeline<'_> {
    /// Collects the files to publish. `built` is the tree before the run, which tells the run's
    /// files from the build's.
    pub fn publish(
        &self,
        built: &Tree,
        run: &Execution,
        report: &ValidationReport,
    ) -> Result<Product> {
        let results = self.results(run, report);
        let summary = self.summary(&results, run, report)?;
        let (mut outputs, mut measurements) = (BTreeMap::new(), BTreeMap::new());
        let binary = self.program.meta.binary();
        for (name, item) in self
            .tree
            .under(&self.folder)
            .filter(|(_, item)| matches!(item.origin, Origin::Stored { .. }))
        {
            let earlier =
                built.files.get(&format!("{}/{name}", self.folder)).map(|item| item.content);
            if earlier == Some(item.content) && Some(name) != binary.as_deref() {
                continue;
            }
            let is_taken = [results::FILE, provenance::FILE, LOG].contains(&name);
            let published = if is_taken { format!("program-{name}") } else { name.into() };
            // A file that is not validated may hold timings, so it counts as a measurement, which
            // need not be reproducible.
            let group = if report.files.iter().any(|file| file == name) {
                &mut outputs
            } else {
                &mut measurements
            };
            group.insert(published, Artifact::Stored(item.content));
        }
        measurements.insert(results::FILE.into(), Artifact::json(&results)?);
        if !self.log.is_empty() {
            measurements.insert(LOG.into(), Artifact::Bytes(self.log.clone().into()));
        }
        Provenance::new(self.cx, run.device.map(DeviceInfo::from), Vec::new()).publish(
            outputs,
            measurements,
            summary,
        )
    }

    fn results<'r>(&'r self, run: &'r Execution, report: &ValidationReport) -> ProgramResults<'r> {
        let own = positive(run.characteristics.get("execution_time"));
        let repeats = positive(self.variables.get("CT_REPEAT_MAIN")).unwrap_or(1.0);
        let time_ms = own.unwrap_or(run.seconds) * 1e3 / repeats;
        let mut problem = Values::from([("command".into(), Parameter::from(self.invocation.name))]);
        problem.extend(
            self.invocation
                .dataset
                .iter()
                .map(|dataset| ("dataset".into(), (&*dataset.label()).into())),
        );
        let checked = report.validation == Validation::Passed && !report.empty;
        let trial = Trial {
            time_ms: Some(time_ms),
            samples_ms: vec![time_ms],
            worst_error: checked.then_some(report.worst).filter(|_| run.checker.is_none()),
            printed: run.printed.clone(),
            ..Trial::new(None, Values::new(), problem.clone())
        };
        let winner = VariantTiming {
            params: Values::new(),
            time_ms,
            interval_ms: [time_ms; 2],
            samples_ms: vec![time_ms],
            energy: Default::default(),
        };
        let best = Best {
            sweep: None,
            problem,
            metrics: Default::default(),
            checked,
            unchecked: Vec::new(),
            ties: vec![Values::new()],
            finalists: Vec::new(),
            host_clock: false,
            folder: None,
            processor: None,
            winner,
        };
        ProgramResults {
            usual: Results {
                format: results::FORMAT,
                target: self.cx.name.into(),
                device: run.device.map_or_else(host, DeviceInfo::from),
                checked,
                unchecked: Vec::new(),
                quick: false,
                possible_trials: None,
                bandwidth_gb_s: None,
                objective: Default::default(),
                trials: vec![trial],
                best: vec![best],
            },
            validation: report.validation,
            timed_by: if own.is_some() { "timer file" } else { "wall clock" },
            wall_time_ms: run.seconds * 1e3,
            exit_status: run.status,
            variables: &self.variables,
            characteristics: &run.characteristics,
        }
    }

    fn summary(
        &self,
        results: &ProgramResults,
        run: &Execution,
        report: &ValidationReport,
    ) -> Result<String> {
        let (Results { target, device, best, .. }, timed_by) = (&results.usual, results.timed_by);
        let (files, references) = (report.files.join(", "), report.references.display());
        let judged = match report.validation {
            Validation::None => "not validated".into(),
            Validation::Recorded => format!("not validated: recorded {files} in {references}"),
            Validation::Passed if report.empty => {
                format!("not validated: there is nothing in {files}")
            }
            Validation::Passed => format!("validated: {files} passed"),
        };
        let mut lines = vec![
            format!("results/{target} on {} ({})", device.name, device.kind),
            format!(
                "  {}  {} ms by the {timed_by}  {judged}",
                crate::input::values::describe(&best[0].problem),
                figure(best[0].winner.time_ms)
            ),
        ];
        lines.extend(
            (run.status != 0).then(|| {
                format!("  it ended with status {}, which the manifest ignores", run.status)
            }),
        );
        let mut shown = vec![("it printed", run.printed.clone())];
        for name in self
            .program
            .meta
            .print_files_after_run
            .iter()
            .chain(&self.invocation.command.print_files_after_run)
        {
            let bytes = self.tree.read(self.cx, &self.locate(name))?.unwrap_or_default();
            shown.push((name, String::from_utf8_lossy(&bytes).into()));
        }
        for (label, text) in shown.iter().filter(|(_, text)| !text.trim().is_empty()) {
            lines.push(format!("  {label}:\n{}", indented("    ", &excerpt(text, MOST_SHOWN))));
        }
        Ok(lines.join("\n"))
    }
}

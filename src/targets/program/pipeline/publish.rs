//! Writes a program's results, and its summary for the terminal.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use super::run::Execution;
use super::state::Pipeline;
use super::validate::{Validation, ValidationReport};
use crate::input::values::Values;
use crate::recipe::target::{Artifact, Product};
use crate::results::provenance::{self, Provenance};
use crate::results::text::indented;
use crate::results::{self, Best, DeviceInfo, Results, Trial, VariantTiming, statistics};
use crate::sweep::SweepOutputs;
use crate::targets::program::ck::value::Variables;
use crate::targets::program::stage::failure::excerpt;
use crate::targets::program::stage::tree::{Origin, Tree};

/// The file for everything that the commands printed, including the compilers' warnings.
const LOG: &str = "graphrun.log";
const TABLE: &str = "results.csv";
const MOST_SHOWN: usize = 20;

/// A program's `results.json`. It has the keys of a kernel target, and some of its own.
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

impl Pipeline<'_> {
    /// Collects the files to publish. `built` is the tree before the run, which tells the run's
    /// files from the build's. If the program was tuned, this run is the winner of `sweep`.
    pub fn publish(
        &self,
        built: &Tree,
        run: &Execution,
        report: &ValidationReport,
        sweep: Option<&SweepOutputs>,
    ) -> Result<Product> {
        let mut results = self.results(run, report);
        let (mut outputs, mut measurements) = (BTreeMap::new(), BTreeMap::new());
        let summary = match sweep {
            Some(sweep) => {
                results.usual = sweep.results.clone();
                measurements.insert(TABLE.into(), sweep.table()?);
                sweep.summary()
            }
            None => self.summary(&results, run, report)?,
        };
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
            let is_taken = [results::FILE, provenance::FILE, LOG].contains(&name)
                || (name == TABLE && sweep.is_some());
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
        let winners = sweep.map(|sweep| sweep.programs.clone()).unwrap_or_default();
        Provenance::new(self.cx, run.device.map(DeviceInfo::from), winners).publish(
            outputs,
            measurements,
            summary,
        )
    }

    fn results<'r>(&'r self, run: &'r Execution, report: &ValidationReport) -> ProgramResults<'r> {
        let (samples_ms, problem, checked) =
            (&run.samples_ms, self.invocation.problem(), report.is_checked());
        let time_ms = statistics::median(samples_ms).unwrap_or_default();
        let trial = Trial {
            time_ms: Some(time_ms),
            samples_ms: samples_ms.clone(),
            worst_error: checked.then_some(report.worst).filter(|_| run.checker.is_none()),
            printed: run.printed.clone(),
            ..Trial::new(None, Values::new(), problem.clone())
        };
        let winner = VariantTiming {
            params: Values::new(),
            time_ms,
            interval_ms: statistics::interval(samples_ms).unwrap_or_default(),
            samples_ms: samples_ms.clone(),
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
                device: run.device_info(),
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
            timed_by: if run.is_self_timed { "timer file" } else { "wall clock" },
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
                "  {}  {} by the {timed_by}  {judged}",
                crate::input::values::describe(&best[0].problem),
                best[0].winner.describe_time()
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

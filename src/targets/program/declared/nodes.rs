//! The actions that build a program's variant and time it.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Error, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Outcome};
use graphrun_kernels::{Measurements, Status, TIME_MS, Timing, TimingLock};
use serde::{Deserialize, Serialize};

use super::spec::WholeProgram;
use crate::action::{Action, Changes, Ending, Runs, Tree};
use crate::input::encoding;
use crate::recipe::{Context, Listing};
use crate::sweep::{demand_or_fault, fault, with_counts};
use crate::targets::program::host;
use crate::targets::program::timed::{self, Run, Sampled};
use crate::targets::script::Script;

/// The most seconds that one build may take.
const BUILD_TIMEOUT: f64 = 3600.0;
const MOST_MEASUREMENT_BYTES: u64 = 1 << 20;

/// What a build has done to its folder, and said.
#[derive(Default, Serialize, Deserialize)]
pub struct Built {
    pub changes: Changes,
    pub log: String,
    /// The time that it took. A program without a build has none.
    pub time_ms: Option<f64>,
}

impl Outcome for Built {
    fn blobs(&self) -> Vec<Digest> {
        self.changes.blobs()
    }
}

/// What the runs of a trial have given, and what the first of them said.
#[derive(Serialize, Deserialize)]
pub struct Tried {
    pub sampled: Sampled,
    pub log: String,
}

impl Outcome for Tried {
    fn blobs(&self) -> Vec<Digest> {
        self.sampled.blobs()
    }
}

/// One of a variant's two commands.
pub struct Command<'a> {
    pub cx: &'a Context<'a>,
    pub spec: &'a WholeProgram,
    pub script: Script,
}

impl Command<'_> {
    /// The inputs, without any old copy of what a run must write.
    pub fn inputs(&self) -> Result<Tree> {
        let WholeProgram { outputs, measurements, .. } = self.spec;
        self.script
            .tree(&self.cx.files, &Vec::from_iter(outputs.iter().chain(measurements).cloned()))
    }

    /// Both commands get all the inputs, so each depends only on those that it uses.
    fn action(&self, name: &str, key: Key, tree: Tree, limit: f64) -> Result<Action> {
        let mut action = self.script.action(&self.cx.files, key, tree)?;
        (action.name, action.limit) = (name.into(), Some(limit));
        (action.counts_unread_files, action.uses_drivers) = (false, true);
        Ok(action)
    }

    pub fn build(&self, name: &str) -> Result<(Digest, Result<Built>)> {
        let key = host::add_processor(Key::new(Kind::Build, "program 3"));
        let action = self.action(name, key, self.inputs()?, BUILD_TIMEOUT)?;
        demand_or_fault(self.cx, &action, |runs| {
            let ending = runs.run()?;
            if !ending.status.success() {
                return Err(self.failure(&ending, Status::Compile));
            }
            Ok(Built {
                changes: runs.changes()?,
                time_ms: Some(ending.seconds * 1e3),
                log: ending.log,
            })
        })
    }

    /// The action that times the variant which a build has made.
    pub fn run_action(&self, name: &str, built: &Built, timing: &Timing) -> Result<Action> {
        let WholeProgram { outputs, measurements, common, .. } = self.spec;
        // Version 3 stored a failure for measurements with labels. Its other runs are still good.
        let version = if measurements.is_some() { "program 4" } else { "program 3" };
        let key = Key::new(Kind::Run, version)
            .text("outputs", format!("{outputs:?}"))
            .text("measurements", measurements.as_deref().unwrap_or_default())
            .text("timeout", common.timeout)
            .text("tuned", !common.params.is_empty());
        let key = with_counts(host::add_to(key), timing);
        let mut tree = self.inputs()?;
        tree.apply(&built.changes);
        self.action(name, key, tree, common.timeout)
    }

    /// Runs the variant once for its trace, and then takes its samples.
    pub fn trial(
        &self,
        action: &Action,
        timing: &Timing,
        best_ms: Option<f64>,
    ) -> Result<(Digest, Result<Tried>)> {
        demand_or_fault(self.cx, action, |runs| {
            let _quiet = TimingLock::whole_machine(None)?;
            let ((first, log), is_tuned) = (self.run(runs)?, !self.spec.common.params.is_empty());
            let sampled =
                timed::samples(timing, is_tuned, first, best_ms, || Ok(self.run(runs)?.0))?;
            Ok(Tried { sampled, log })
        })
    }

    /// Runs the variant once, and also returns what it printed.
    pub fn run(&self, runs: &mut Runs) -> Result<(Run, String)> {
        let ending = runs.run()?;
        if !ending.status.success() {
            let status = match ending.status.code() {
                _ if ending.timed_out => Status::Timeout,
                // A shell gives these statuses if it cannot start the program.
                Some(126 | 127) => Status::Launch,
                _ => Status::Crash,
            };
            return Err(self.failure(&ending, status));
        }
        let mut measurements = Measurements::new();
        if let Some(name) = &self.spec.measurements {
            let read = read_measurements(&runs.path(name)?);
            measurements = read.map_err(|error| {
                fault(Status::Wrong, format!("the measurements in {name}: {error:#}"))
            })?;
        }
        let mut outputs = Listing::new();
        for output in &self.spec.outputs {
            let unwritten =
                || fault(Status::Wrong, format!("the run did not write its output {output}"));
            outputs.extend(runs.collect(output)?.ok_or_else(unwritten)?);
        }
        let (wall_ms, own_ms) = (ending.seconds * 1e3, measurements.remove(TIME_MS));
        Ok((Run { wall_ms, own_ms, measurements, outputs }, ending.log))
    }

    fn failure(&self, ending: &Ending, status: Status) -> Error {
        let how = match ending.timed_out {
            true => format!("was stopped after {:.1} s", ending.seconds),
            false => format!("ended with {}", ending.status),
        };
        let said = self.script.explain(&ending.log, &self.spec.outputs);
        fault(status, format!("{} {how}{said}", self.script.quoted()))
    }
}

fn read_measurements(path: &std::path::Path) -> Result<Measurements> {
    anyhow::ensure!(path.is_file(), "the run did not write this file");
    anyhow::ensure!(path.metadata()?.len() <= MOST_MEASUREMENT_BYTES, "the limit is 1 MiB");
    let bytes = fs::read(path)?;
    let fields: BTreeMap<String, serde_json::Value> =
        serde_json::from_str(&encoding::decode(&bytes)).map_err(|error| {
            anyhow::anyhow!("{error}; write an object of numbers, as in {{\"time_ms\": 1.5}}")
        })?;
    anyhow::ensure!(
        fields.get(TIME_MS).is_none_or(|time| time.as_f64().is_some_and(|time| time > 0.0)),
        "{TIME_MS} must be a number above 0, without quotes"
    );
    // Any other value is a label, such as the device's name.
    Ok(fields.into_iter().filter_map(|(name, value)| Some((name, value.as_f64()?))).collect())
}

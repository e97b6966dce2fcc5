//! The nodes that build a program's variant, time it, and race the finalists.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::worker::Samples;
use graphrun_kernels::{Fault, Measurements, Status, TIME_MS, Timing, TimingLock};
use serde::{Deserialize, Serialize};

use super::spec::DeclaredProgram;
use crate::recipe::context::Context;
use crate::recipe::devices::driver_variables;
use crate::recipe::files::Listing;
use crate::recipe::sandbox::{CommandOutput, Sandbox};
use crate::sweep::count_in_key;
use crate::targets::program::host;
use crate::targets::program::timing::{self, RunTime};
use crate::targets::script::{LocatedScript, Script};

/// The most seconds that one build may take.
const BUILD_TIMEOUT: f64 = 3600.0;
const MOST_MEASUREMENT_BYTES: u64 = 1 << 20;

/// What a command has made and said.
#[derive(Default, Serialize, Deserialize)]
pub struct Made {
    pub files: Listing,
    pub log: String,
    /// A run's samples, or the one time that a build took.
    pub samples: Samples,
    /// What the checked run reported, apart from its time.
    pub measurements: Measurements,
}

#[derive(Serialize, Deserialize)]
struct CommandOutcome(Result<Made, Fault>);

impl Outcome for CommandOutcome {
    fn blobs(&self) -> Vec<Digest> {
        self.0.iter().flat_map(|made| made.files.values()).map(|file| file.digest).collect()
    }

    fn failed(&self) -> bool {
        self.0.is_err()
    }
}

/// The samples of each finalist, or the position and the fault of the one that failed.
#[derive(Serialize, Deserialize)]
pub struct RaceOutcome(pub Result<Vec<Samples>, (usize, Fault)>);

impl Outcome for RaceOutcome {
    fn failed(&self) -> bool {
        self.0.is_err()
    }
}

/// Why a run gave no time.
enum Stop {
    /// The variant's own fault, which is remembered.
    Fault(Fault),
    Error(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Stop {
    fn into_fault(self) -> Result<Fault> {
        match self {
            Self::Fault(fault) => Ok(fault),
            Self::Error(error) => Err(error),
        }
    }
}

/// Builds a variant. The outcome's files are those that the command has created or changed.
pub fn build(cx: &Context, name: &str, script: &Script) -> Result<(Digest, Result<Made, Fault>)> {
    let key = Key::new(Kind::Build, "program 1").text("command", script.command_line());
    // A compiler's flags may ask for the processor's own instructions.
    let (located, key) = script.locate(&cx.files, key.text("processor", host::describe().name))?;
    let node = Node::new(name, key);
    let CommandOutcome(built) = cx.demand(&node, || {
        let (sandbox, _busy) = (Sandbox::new(cx)?, cx.busy()?);
        let output = execute(&located, &sandbox, BUILD_TIMEOUT)?;
        if !output.status.success() {
            return Ok(CommandOutcome(Err(failure(&located, &output, Status::Compile, &[]))));
        }
        let mut files = sandbox.collect("")?.unwrap_or_default();
        files.retain(|path, content| located.inputs.get(path) != Some(content));
        let samples = Samples { times_ms: vec![output.seconds * 1e3], ..Samples::default() };
        Ok(CommandOutcome(Ok(Made { files, log: output.log, samples, ..Made::default() })))
    })?;
    Ok((node.digest(), built))
}

fn execute(located: &LocatedScript, sandbox: &Sandbox, limit: f64) -> Result<CommandOutput> {
    let mut command = located.command(sandbox)?;
    let is_set = |name: &std::ffi::OsString| command.get_envs().any(|(own, _)| own == name);
    let inherited = Vec::from_iter(driver_variables().filter(|(name, _)| !is_set(name)));
    sandbox.run(command.envs(inherited), Some(limit))
}

fn failure(
    located: &LocatedScript,
    output: &CommandOutput,
    status: Status,
    outputs: &[String],
) -> Fault {
    let ending = match output.timed_out {
        true => format!("was stopped after {:.1} s", output.seconds),
        false => format!("ended with {}", output.status),
    };
    let (command, said) = (located.script.command_line(), located.explain(&output.log, outputs));
    Fault::new(status, format!("`{command}` {ending}{said}"))
}

/// A variant that has been built.
pub struct Runnable<'a> {
    cx: &'a Context<'a>,
    spec: &'a DeclaredProgram,
    located: LocatedScript<'a>,
    /// Covers everything about a run except how it is timed.
    key: Key,
}

impl<'a> Runnable<'a> {
    pub fn new(
        cx: &'a Context<'a>,
        spec: &'a DeclaredProgram,
        script: &'a Script,
        built: &Listing,
    ) -> Result<Self> {
        let key = Key::new(Kind::Run, "program 1")
            .text("command", script.command_line())
            .text("outputs", format!("{:?}", spec.outputs))
            .text("measurements", spec.measurements.as_deref().unwrap_or_default())
            .text("timeout", spec.common.timeout);
        let (located, key) =
            script.locate_beside(&cx.files, host::add_to(key, &cx.files)?, built)?;
        Ok(Self { cx, spec, located, key })
    }

    /// Runs the variant once for its outputs, and then takes its samples. A program that is not
    /// tuned has no finals, so it gets as many samples as a finalist.
    pub fn trial(
        &self,
        name: &str,
        build: Option<Digest>,
        timing: &Timing,
        slow_ms: Option<f64>,
    ) -> Result<(Digest, Result<Made, Fault>)> {
        let is_tuned = !self.spec.common.params.is_empty();
        let key = with_timing(self.key.clone(), timing).text("tuned", is_tuned);
        let node = Node::new(name, key).after(build);
        let run = || -> Result<Made, Stop> {
            let _quiet = TimingLock::whole_machine(None)?;
            let sandbox = Sandbox::new(self.cx)?;
            let (first, mut made) = self.run_in(&sandbox)?;
            for output in &self.spec.outputs {
                let unwritten = || wrong(format!("the run did not write its output {output}"));
                made.files.extend(sandbox.collect(output)?.ok_or_else(unwritten)?);
            }
            made.samples = match is_tuned {
                true => timing::trial(timing, first, slow_ms, || self.time())?,
                false => timing::race(1, timing, |_| self.time())?.remove(0),
            };
            Ok(made)
        };
        let CommandOutcome(made) = self.cx.demand(&node, || match run() {
            Ok(made) => Ok(CommandOutcome(Ok(made))),
            Err(stop) => Ok(CommandOutcome(Err(stop.into_fault()?))),
        })?;
        Ok((node.digest(), made))
    }

    /// Every sample has a fresh folder, so that no run can use what an earlier one has left.
    fn time(&self) -> Result<RunTime, Stop> {
        Ok(self.run_in(&Sandbox::new(self.cx)?)?.0)
    }

    fn run_in(&self, sandbox: &Sandbox) -> Result<(RunTime, Made), Stop> {
        let DeclaredProgram { outputs, measurements: file, common, .. } = self.spec;
        for (parent, _) in outputs.iter().chain(file).filter_map(|path| path.rsplit_once('/')) {
            fs::create_dir_all(sandbox.folder().join(parent))?;
        }
        let output = execute(&self.located, sandbox, common.timeout)?;
        if !output.status.success() {
            let status = match output.status.code() {
                _ if output.timed_out => Status::Timeout,
                // A shell gives these statuses if it cannot start the program.
                Some(126 | 127) => Status::Launch,
                _ => Status::Crash,
            };
            return Err(Stop::Fault(failure(&self.located, &output, status, outputs)));
        }
        let mut measurements = Measurements::new();
        if let Some(name) = file {
            let read = read_measurements(&sandbox.folder().join(name));
            measurements =
                read.map_err(|error| wrong(format!("the measurements in {name}: {error:#}")))?;
        }
        let time = RunTime { wall_ms: output.seconds * 1e3, own_ms: measurements.remove(TIME_MS) };
        Ok((time, Made { log: output.log, measurements, ..Made::default() }))
    }
}

fn wrong(log: String) -> Stop {
    Stop::Fault(Fault::new(Status::Wrong, log))
}

fn read_measurements(path: &std::path::Path) -> Result<Measurements> {
    anyhow::ensure!(path.is_file(), "the run did not write this file");
    anyhow::ensure!(path.metadata()?.len() <= MOST_MEASUREMENT_BYTES, "the limit is 1 MiB");
    let bytes = fs::read(path)?;
    let numbers: BTreeMap<String, f64> = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|error| {
            anyhow::anyhow!("{error}; write an object of numbers, as in {{\"time_ms\": 1.5}}")
        })?;
    anyhow::ensure!(
        numbers.get(TIME_MS).is_none_or(|time| *time > 0.0),
        "{TIME_MS} must be above 0"
    );
    Ok(numbers.into_iter().collect())
}

fn with_timing(key: Key, timing: &Timing) -> Key {
    key.text("warm-ups", count_in_key(timing.warmup)).text("repeats", count_in_key(timing.repeats))
}

/// Times the finalists of the problem with this label in turns.
pub fn race(
    cx: &Context,
    label: &str,
    finalists: &[Runnable],
    timing: &Timing,
) -> Result<RaceOutcome> {
    let all = Digest::of_value(&Vec::from_iter(finalists.iter().map(|own| own.key.digest())));
    let key = Key::new(Kind::Run, "program finals 1").content("the finalists", all);
    cx.demand(&Node::new(format!("{label} finalists").trim(), with_timing(key, timing)), || {
        let _quiet = TimingLock::whole_machine(None)?;
        let time = |at: usize| finalists[at].time().map_err(|stop| (at, stop));
        Ok(RaceOutcome(match timing::race(finalists.len(), timing, time) {
            Ok(samples) => Ok(samples),
            Err((at, stop)) => Err((at, stop.into_fault()?)),
        }))
    })
}

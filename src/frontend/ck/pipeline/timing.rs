//! Times the stage that runs the program, by its timer file or else by the wall clock.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::{Device, Timing, TimingLock};
use serde_json::{Map, Value};

use super::stage::{PRIVATE, Stage, StageOutcome};
use crate::action::{Ending, ROOT, Runs};
use crate::frontend::ck::format::positive;
use crate::input::encoding;
use crate::recipe::Context;
use crate::sweep::with_counts;
use crate::targets::program::host;
use crate::targets::program::timed::{self, Run};

/// The key of the seconds in a timer file.
pub const TIMER: &str = "execution_time";

/// Reads the JSON object in a timer file.
pub fn timers(bytes: &[u8]) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(&encoding::decode(bytes))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    Wall,
    /// The program writes its time to the timer file.
    Program,
    /// Only the post-processing tells the time, so an execution gives a single sample.
    PostProcessing,
}

/// How many samples an execution takes.
#[derive(Clone, Default)]
pub struct Sampling {
    /// By default, noisier times get more.
    pub repeats: Option<u32>,
    /// Whether finals will follow, so that fewer samples will do.
    pub is_trial: bool,
    /// A trial that takes longer than this may stop early.
    pub best_ms: Option<f64>,
    /// Tells apart executions that must not stand in for each other.
    pub round: String,
}

#[derive(Clone)]
pub struct TimedStage {
    pub stage: Stage,
    /// The path in the tree at which the program may write its own time.
    timer_file: String,
    /// The paths in the tree of the files that are checked, if the program itself writes them.
    pub checked: Vec<String>,
    /// How often the program repeats its work within one run. A sample is the time of one repetition.
    pub count: f64,
}

impl TimedStage {
    pub fn new(mut stage: Stage, timer_file: String, checked: Vec<String>, count: f64) -> Self {
        // bash takes milliseconds to start, so it notes when the command itself starts and ends.
        stage.set_up += &format!(
            "trap \"echo $EPOCHREALTIME \\$EPOCHREALTIME > {ROOT}/{PRIVATE}/clock\" EXIT\n"
        );
        Self { stage, timer_file, checked, count }
    }

    /// Takes the samples, after a first run that gives the trace. The outcome has the files of the
    /// last run.
    pub fn demand(
        &self,
        cx: &Context,
        device: Option<&Device>,
        sampling: &Sampling,
    ) -> Result<(Digest, StageOutcome)> {
        let (timing, mut stage) =
            (Timing { repeats: sampling.repeats, ..Timing::default() }, self.stage.clone());
        let mut key = with_counts(host::add_to(stage.action.key), &timing)
            .text("tuned", sampling.is_trial)
            .text("round", &sampling.round)
            .text("timer file", &self.timer_file)
            .text("checked files", format!("{:?}", self.checked))
            .text("any status", stage.any_status);
        for (label, value) in device.iter().flat_map(|device| device.identity()) {
            key = key.text(label, value);
        }
        stage.action.key = key;
        stage.demand_with(cx, |runs| {
            let quiet = TimingLock::whole_machine(device)?;
            let (first, mut last) = self.run(runs)?;
            let again = || {
                let time;
                (time, last) = self.run(runs)?;
                Ok(time)
            };
            let sampled =
                timed::samples(&timing, sampling.is_trial, first, sampling.best_ms, again)?;
            drop(quiet);
            let is_self_timed = self.reported_seconds(runs).is_some();
            Ok(StageOutcome { sampled, is_self_timed, ..StageOutcome::of(runs, last)? })
        })
    }

    /// Runs the program once.
    pub fn run(&self, runs: &mut Runs) -> Result<(Run, Ending)> {
        let mut ending = self.stage.run(runs)?;
        let clock = runs.text(&format!("{PRIVATE}/clock"))?;
        // The shell's whole time stands in if the command has replaced the trap or the shell, or if
        // the system's clock was set meanwhile.
        if let [start, end] =
            Vec::from_iter(clock.split_whitespace().flat_map(str::parse::<f64>))[..]
            && start < end
        {
            ending.seconds = ending.seconds.min(end - start);
        }
        let seconds = self.reported_seconds(runs).or((self.count != 1.0).then_some(ending.seconds));
        let own_ms = seconds.map(|seconds| seconds * 1e3 / self.count);
        let mut run = Run { wall_ms: ending.seconds * 1e3, own_ms, ..Run::default() };
        for path in &self.checked {
            run.outputs.extend(runs.collect(path)?.into_iter().flatten());
        }
        Ok((run, ending))
    }

    fn reported_seconds(&self, runs: &Runs) -> Option<f64> {
        positive(timers(runs.text(&self.timer_file).ok()?.as_bytes()).ok()?.get(TIMER))
    }
}

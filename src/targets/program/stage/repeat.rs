//! Repeats a program's run until its time is known well enough.

use anyhow::Result;
use graphrun_kernels::Timing;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::sandbox::StageSandbox;
use crate::recipe::sandbox::CommandOutput;
use crate::targets::program::ck::value::positive;
use crate::targets::program::timing::{self, RunTime};

/// The key of the seconds in a timer file.
pub const TIMER: &str = "execution_time";

pub struct Repeat {
    /// The number of timed runs. By default, noisier times get more.
    pub samples: Option<u32>,
    /// The most seconds that one run may take.
    pub timeout: f64,
    /// The path in the tree at which the program writes its own time.
    pub timer_file: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RunTimes {
    pub times_ms: Vec<f64>,
    /// Whether the times come from the timer file, and not from the wall clock.
    pub is_self_timed: bool,
}

impl Repeat {
    /// Takes the samples after a first run, which ended with `last`. That run is a warm-up, unless
    /// one sample is asked for and no driver can have compiled in it.
    pub fn time(
        &self,
        sandbox: &StageSandbox,
        last: &mut CommandOutput,
        uses_driver: bool,
        mut run: impl FnMut() -> Result<CommandOutput>,
    ) -> Result<RunTimes> {
        let first = self.time_of(sandbox, last);
        let is_self_timed = first.own_ms.is_some();
        if self.samples == Some(1) && !uses_driver {
            return Ok(RunTimes { times_ms: vec![first.counted_ms()], is_self_timed });
        }
        let (timing, mut warm_up) =
            (Timing { repeats: self.samples, ..Timing::default() }, Some(first));
        let sample = |_| {
            if let Some(time) = warm_up.take() {
                return Ok(time);
            }
            *last = run()?;
            anyhow::Ok(self.time_of(sandbox, last))
        };
        Ok(RunTimes {
            times_ms: timing::race(1, &timing, sample)?.remove(0).times_ms,
            is_self_timed,
        })
    }

    fn time_of(&self, sandbox: &StageSandbox, output: &CommandOutput) -> RunTime {
        let own_ms = self.timer_file.as_ref().and_then(|path| {
            let bytes = std::fs::read(sandbox.real.join(path)).ok()?;
            let timers: Map<String, Value> =
                serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).ok()?;
            Some(positive(timers.get(TIMER))? * 1e3)
        });
        RunTime { wall_ms: output.seconds * 1e3, own_ms }
    }
}

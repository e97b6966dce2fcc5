//! Repeats a program's run until its time is known well enough.

use anyhow::Result;
use graphrun_kernels::Timing;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::sandbox::StageSandbox;
use crate::recipe::sandbox::CommandOutput;
use crate::targets::program::ck::value::positive;
use crate::targets::program::layout::{PRIVATE, ROOT};
use crate::targets::program::timing::{self, RunTime};

/// The key of the seconds in a timer file.
pub const TIMER: &str = "execution_time";

/// The private file in which a run's script notes when its command started and ended.
const CLOCK: &str = "clock";

/// Shell lines that time the rest of their script, since bash takes milliseconds to start.
pub fn start_clock() -> String {
    format!("trap \"echo $EPOCHREALTIME \\$EPOCHREALTIME > {ROOT}/{PRIVATE}/{CLOCK}\" EXIT\n")
}

/// The seconds that [`start_clock`] has measured. The shell's whole time stands in for them if the
/// script has replaced the trap or the shell, or if the system's clock was set meanwhile.
pub fn read_clock(sandbox: &StageSandbox, whole_seconds: f64) -> Result<f64> {
    let text = sandbox.read_private(CLOCK);
    sandbox.write_private(CLOCK, "")?;
    let instants =
        Vec::from_iter(text.split_whitespace().filter_map(|word| word.parse::<f64>().ok()));
    Ok(match instants[..] {
        [start, end] if start < end && end - start <= whole_seconds => end - start,
        _ => whole_seconds,
    })
}

/// Reads the JSON object in a timer file.
pub fn timers(bytes: &[u8]) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(&encoding_rs::UTF_8.decode(bytes).0)
}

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
            Some(positive(timers(&bytes).ok()?.get(TIMER))? * 1e3)
        });
        RunTime { wall_ms: output.seconds * 1e3, own_ms }
    }
}

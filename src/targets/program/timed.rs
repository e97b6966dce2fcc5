//! Times a whole program, by the rules that decide a kernel's number of samples.
//!
//! A program may report a time that is a tiny part of its run. The rules therefore see the wall
//! clock, which keeps the cost in bounds, while the samples are the times that the program reports.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Named, Node, Plain};
use graphrun_kernels::worker::{Samples, sampling};
use graphrun_kernels::{Device, TIME_MS, Timing, TimingLock};

use crate::action::{Action, Runs};
use crate::input::Values;
use crate::recipe::Context;
use crate::results::statistics;
use crate::sweep::{Batch, Race, RaceResult, RunTrial, SweepTrial, catch_fault, with_counts};

#[derive(Clone, Copy)]
pub struct RunTime {
    pub wall_ms: f64,
    /// The time that the program has reported.
    pub own_ms: Option<f64>,
}

/// Prepares the trials of these variants. A timing has the whole machine, so all builds run first,
/// side by side.
pub fn batch<'a>(
    cx: &Context,
    variants: &[Values],
    build: impl Fn(&Values) -> Result<()> + Sync,
    measure: impl Fn(&mut SweepTrial, Option<f64>) -> Result<()> + Copy + Send + Sync + 'a,
) -> Result<Batch<'a>> {
    cx.scope.map(variants, usize::MAX, |params| catch_fault(build(params)))?;
    let trial = |_| -> RunTrial<'a> { Box::new(measure) };
    Ok(Batch { trials: variants.iter().map(trial).collect(), at_once: 1 })
}

/// Takes the samples that follow the checked run `first`. A tuned variant gets few, since finals will
/// follow. Any other program gets as many as a finalist, and `first` serves as its warm-up.
pub fn samples(
    timing: &Timing,
    is_tuned: bool,
    first: RunTime,
    slow_ms: Option<f64>,
    mut run: impl FnMut() -> Result<RunTime>,
) -> Result<Samples> {
    if !is_tuned {
        let mut first = Some(first);
        return Ok(in_turns(1, timing, |_| first.take().map_or_else(&mut run, Ok))?.remove(0));
    }
    let (slow_ms, mut times) = (slow_ms.filter(|_| first.own_ms.is_none()), Vec::new());
    let samples =
        sampling::trial(timing, first.wall_ms, slow_ms, &mut |_| noted(&mut times, run()))?;
    Ok(counted(samples, &times))
}

/// Gives the trial of a valid variant its samples.
pub fn add_samples(tried: &mut SweepTrial, Samples { times_ms, cut_short, .. }: Samples) {
    tried.measurements.extend(statistics::median(&times_ms).map(|time| (TIME_MS.into(), time)));
    (tried.trial.samples_ms, tried.trial.cut_short) = (times_ms, cut_short);
}

/// Times the finalists of the problem with this label in turns. Each comes with the digest of its
/// trial's node, which covers all that it reads. `time` runs the finalist at a position once.
pub fn race(
    cx: &Context,
    label: &str,
    finalists: &[(Digest, Action)],
    (timing, device): (&Timing, Option<&Device>),
    time: impl Fn(usize, &mut Runs) -> Result<RunTime> + Sync,
) -> Result<RaceResult> {
    let trials = Vec::from_iter(finalists.iter().map(|(trial, _)| *trial));
    let key =
        Key::new(Kind::Run, "program finals 2").content("the finalists", Digest::of_value(&trials));
    let key = if cx.untraced.get().is_some() { key.local("a gap in the trace") } else { key };
    let node =
        Node::new(format!("{label} finalists").trim(), with_counts(key, timing)).after(trials);
    let Named(raced) = cx.demand(&node, || {
        let _quiet = TimingLock::whole_machine(device)?;
        let runs = finalists.iter().map(|(_, action)| Runs::new(cx, action));
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        // Each finalist's first run, which is traced, is a warm-up.
        let time = |at: usize| time(at, &mut runs[at]).map_err(|error| (at, error));
        Ok(Named(match in_turns(finalists.len(), timing, time) {
            Ok(samples) => Ok(Plain(samples)),
            Err((at, error)) => Err((at, error.downcast()?)),
        }))
    })?;
    Ok(raced.map(|Plain(samples)| Race { samples, timer_is_faulty: false }))
}

fn in_turns<E>(
    count: usize,
    timing: &Timing,
    mut run: impl FnMut(usize) -> Result<RunTime, E>,
) -> Result<Vec<Samples>, E> {
    let mut times = vec![Vec::new(); count];
    let all = sampling::race(count, timing, &mut |at| noted(&mut times[at], run(at)))?;
    Ok(all.into_iter().zip(&times).map(|(samples, times)| counted(samples, times)).collect())
}

fn noted<E>(times: &mut Vec<f64>, time: Result<RunTime, E>) -> Result<f64, E> {
    let time = time?;
    times.push(time.own_ms.unwrap_or(time.wall_ms));
    Ok(time.wall_ms)
}

/// The earlier times are those of warm-ups.
fn counted(samples: Samples, times: &[f64]) -> Samples {
    Samples { times_ms: times[times.len() - samples.times_ms.len()..].into(), ..samples }
}

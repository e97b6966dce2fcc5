//! Times a whole program, by the rules that decide a kernel's number of samples, and keeps what
//! else its runs give.
//!
//! A program may report a time that is a tiny part of its run. The rules therefore see the wall
//! clock, which keeps the cost in bounds, while the samples are the times that the program reports.

use anyhow::{Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Named, Node, Outcome};
use graphrun_kernels::worker::{Samples, sampling};
use graphrun_kernels::{Device, Measurements, TIME_MS, Timing, TimingLock};
use serde::{Deserialize, Serialize};

use crate::action::{Action, Runs};
use crate::input::Values;
use crate::recipe::{Context, Listing};
use crate::results::{Referee, statistics};
use crate::sweep::{
    Batch, Finding, Race, RaceResult, RunTrial, SweepTrial, catch_fault, demand_or_fault,
    with_counts,
};

/// An output that differs in every run, such as a sum in a changing order, is checked in this many.
const MOST_VERSIONS: usize = 6;
/// With this variable, the C library fills new and freed memory with a byte. This one makes a float
/// large, and is no zero that ends a string.
const POISONED_HEAP: (&str, &str) = ("MALLOC_PERTURB_", "133");

/// What one run of a program gave.
#[derive(Clone, Default)]
pub struct Run {
    pub wall_ms: f64,
    /// The time that the program has reported.
    pub own_ms: Option<f64>,
    /// What else it has reported.
    pub measurements: Measurements,
    pub outputs: Listing,
}

/// What the runs of one variant gave together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sampled {
    pub samples: Samples,
    /// The median time by the wall clock, if the samples are the program's own.
    pub wall_ms: Option<f64>,
    /// The median of each number that the sampled runs reported.
    pub measurements: Measurements,
    /// The outputs of the first run, and of each later one that wrote something new.
    pub outputs: Vec<Listing>,
}

impl Outcome for Sampled {
    fn blobs(&self) -> Vec<Digest> {
        self.outputs.iter().flat_map(Listing::blobs).collect()
    }
}

impl Sampled {
    /// `runs` has the warm-ups too, which come first.
    fn new(samples: Samples, runs: &[Run]) -> Self {
        let counted = &runs[runs.len() - samples.times_ms.len()..];
        let median = |number: &dyn Fn(&Run) -> Option<f64>| {
            statistics::median(&Vec::from_iter(counted.iter().filter_map(number)))
        };
        let names = counted.iter().flat_map(|run| run.measurements.keys());
        let measured = |name: &String| {
            Some((name.clone(), median(&|run| run.measurements.get(name).copied())?))
        };
        let mut outputs: Vec<Listing> = Vec::new();
        for run in runs {
            let is_news = |(path, content)| {
                let mut versions = Vec::from_iter(outputs.iter().filter_map(|kept| kept.get(path)));
                versions.dedup();
                !versions.contains(&content) && versions.len() < MOST_VERSIONS
            };
            if outputs.is_empty() || run.outputs.iter().any(is_news) {
                outputs.push(run.outputs.clone());
            }
        }
        let times_ms = counted.iter().map(|run| run.own_ms.unwrap_or(run.wall_ms)).collect();
        Self {
            samples: Samples { times_ms, ..samples },
            wall_ms: median(&|run| run.own_ms.map(|_| run.wall_ms)),
            measurements: names.filter_map(measured).collect(),
            outputs,
        }
    }

    /// Gives the trial of a valid variant its samples and its measurements.
    pub fn add_to(self, tried: &mut SweepTrial) {
        let Samples { times_ms, cut_short, .. } = self.samples;
        tried.measurements.extend(self.measurements);
        tried.measurements.extend(statistics::median(&times_ms).map(|time| (TIME_MS.into(), time)));
        (tried.trial.samples_ms, tried.trial.cut_short) = (times_ms, cut_short);
        tried.wall_ms = self.wall_ms;
    }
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
    let trial = |_| -> RunTrial<'a> { Box::new(move |tried, best_ms| measure(tried, best_ms())) };
    Ok(Batch { trials: variants.iter().map(trial).collect(), at_once: 1 })
}

/// Takes the samples that follow the traced run `first`. A tuned variant gets few, since finals will
/// follow. Any other program gets as many as a finalist, and `first` serves as its warm-up.
pub fn samples(
    timing: &Timing,
    is_tuned: bool,
    first: Run,
    best_ms: Option<f64>,
    mut run: impl FnMut() -> Result<Run>,
) -> Result<Sampled> {
    if !is_tuned {
        let mut first = Some(first);
        return Ok(in_turns(1, timing, |_| first.take().map_or_else(&mut run, Ok))?.remove(0));
    }
    let (first_ms, best_ms) = (first.wall_ms, best_ms.filter(|_| first.own_ms.is_none()));
    let mut runs = vec![first];
    let samples = sampling::trial(timing, first_ms, best_ms, &mut |_| noted(&mut runs, run()))?;
    Ok(Sampled::new(samples, &runs))
}

#[derive(Serialize, Deserialize)]
struct Raced(Vec<Sampled>);

impl Outcome for Raced {
    fn blobs(&self) -> Vec<Digest> {
        self.0.iter().flat_map(Sampled::blobs).collect()
    }
}

/// Times the finalists of the problem with this label in turns. Each comes with the digest of its
/// trial's node, which covers all that it reads. `run` runs the finalist at a position once, and
/// `check` checks outputs that it has written in the node with this digest.
pub fn race(
    cx: &Context,
    label: &str,
    finalists: &[(Digest, Action)],
    (timing, device): (&Timing, Option<&Device>),
    run: impl Fn(usize, &mut Runs) -> Result<Run> + Sync,
    check: impl Fn(usize, Digest, &Listing) -> Result<()>,
) -> Result<RaceResult> {
    let trials = Vec::from_iter(finalists.iter().map(|(trial, _)| *trial));
    let key =
        Key::new(Kind::Run, "program finals 3").content("the finalists", Digest::of_value(&trials));
    let key = if cx.untraced.get().is_some() { key.local("a gap in the trace") } else { key };
    let node =
        Node::new(format!("{label} finalists").trim(), with_counts(key, timing)).after(trials);
    let Named(raced) = cx.demand(&node, || {
        let _quiet = TimingLock::whole_machine(device)?;
        let runs = finalists.iter().map(|(_, action)| Runs::new(cx, action));
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        // Each finalist's first run, which is traced, is a warm-up.
        let run = |at: usize| run(at, &mut runs[at]).map_err(|error| (at, error));
        Ok(Named(match in_turns(finalists.len(), timing, run) {
            Ok(all) => Ok(Raced(all)),
            Err((at, error)) => Err((at, error.downcast()?)),
        }))
    })?;
    let Raced(all) = match raced {
        Ok(all) => all,
        Err(failure) => return Ok(Err(failure)),
    };
    for (at, sampled) in all.iter().enumerate() {
        let checked =
            sampled.outputs.iter().try_for_each(|outputs| check(at, node.digest(), outputs));
        if let Err(mut fault) = catch_fault(checked)? {
            fault.log = format!("in a run of the finals, {}", fault.log);
            return Ok(Err((at, fault)));
        }
    }
    let samples = all.into_iter().map(|sampled| sampled.samples).collect();
    Ok(Ok(Race { samples, ..Race::default() }))
}

/// Times an old and a new action in turns, for as long as the referee asks.
pub fn duel(
    cx: &Context,
    [old, new]: [&Action; 2],
    referee: &mut Referee,
    run: impl Fn(&mut Runs) -> Result<Run>,
) -> Result<()> {
    let mut runs = [Runs::new(cx, old)?, Runs::new(cx, new)?];
    while let Some(rounds) = referee.next_rounds() {
        let _quiet = TimingLock::whole_machine(None)?;
        let mut sides =
            in_turns(2, &Timing { repeats: Some(rounds), ..Timing::default() }, |at| {
                run(&mut runs[at])
            })?;
        ensure!(
            sides[0].wall_ms.is_some() == sides[1].wall_ms.is_some(),
            "only one of the two reports its own time"
        );
        referee.add([sides.remove(0).samples, sides.remove(0).samples]);
    }
    Ok(())
}

/// The probe that runs a timed action once more, with other bytes in the memory that it gets from
/// `malloc`. That shows an element which it never writes. A fault that all variants share may lie in
/// their harness or in a library, so it is only a limit.
pub fn with_poisoned_heap(
    cx: &Context,
    (trial, timed): (Digest, &Action),
    run: impl FnOnce(&mut Runs) -> Result<Run> + Send,
    check: impl FnOnce(Digest, &Listing) -> Result<()>,
) -> Result<Finding> {
    let mut action = timed.clone();
    action.key = Key::new(Kind::Audit, "poisoned heap 1").content("the run", timed.key.digest());
    (action.name, action.after) =
        (format!("{} with a poisoned heap", timed.name).trim().into(), vec![trial]);
    action.set_variable(POISONED_HEAP.0, POISONED_HEAP.1);
    let (node, outputs) = demand_or_fault(cx, &action, |runs| Ok(run(runs)?.outputs))?;
    Ok(match catch_fault(outputs.and_then(|outputs| check(node, &outputs)))? {
        Ok(()) => Finding::Passed,
        Err(mut fault) => {
            let (name, value) = POISONED_HEAP;
            fault.log +=
                &format!("\nit reads memory that it has not written; {name}={value} repeats this");
            Finding::Limited(fault)
        }
    })
}

fn in_turns<E>(
    count: usize,
    timing: &Timing,
    mut run: impl FnMut(usize) -> Result<Run, E>,
) -> Result<Vec<Sampled>, E> {
    let mut runs = vec![Vec::new(); count];
    let all = sampling::race(count, timing, &mut |at| noted(&mut runs[at], run(at)))?;
    Ok(all.into_iter().zip(&runs).map(|(samples, runs)| Sampled::new(samples, runs)).collect())
}

fn noted<E>(runs: &mut Vec<Run>, run: Result<Run, E>) -> Result<f64, E> {
    let run = run?;
    let wall_ms = run.wall_ms;
    runs.push(run);
    Ok(wall_ms)
}

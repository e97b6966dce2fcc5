//! Sweeps each of a target's problems, and decides whether the target has failed.

use std::sync::Arc;

use anyhow::{Result, bail};
use graphrun_kernels::{TIME_MS, Timing};
use graphrun_tune::Space;

use super::finals::Winner;
use super::outputs::{SweepOutputs, messages};
use super::problem::{ProblemOf, ProblemsOf};
use super::runner::{SweepTrial, SweptProblem, SweptProblems};
use super::settings::{AuditLimit, FailurePolicy, Settings};
use super::time_budget::Shares;
use super::trials::Sweep;
use crate::input::Place;
use crate::recipe::Context;
use crate::results::provenance::RecordedWinner;
use crate::results::{DeviceInfo, Trial};

/// Sweeps the target that is defined at `place`, and returns what there is to
/// [publish](SweepOutputs::publish). If the target fails, its trials are left in the context.
///
/// `problems` gets the settings that hold in this run, and its runners must time their trials by
/// those. Under `graphrun verify`, only the recorded winners are tried.
pub fn run<'a>(
    cx: &'a Context<'a>,
    place: &Place,
    device: DeviceInfo,
    settings: &Settings,
    problems: impl FnOnce(Arc<Settings>) -> Result<SweptProblems<'a>>,
) -> Result<SweepOutputs<'a>> {
    let settings = Arc::new(for_this_run(cx, settings.clone()));
    let problems = problems(Arc::clone(&settings))?;
    let mut outputs = SweepOutputs::new(cx, device, settings.objective.clone());
    match sweep_each(cx, place, &settings, problems, &mut outputs) {
        Ok(()) => Ok(outputs),
        Err(error) => {
            outputs.keep_as_failed();
            Err(error)
        }
    }
}

/// A target's settings, with what the command line changes.
pub fn for_this_run(cx: &Context, mut settings: Settings) -> Settings {
    settings.timing.flush_cache =
        cx.run.choices.search.flush_cache.then_some(true).or(settings.timing.flush_cache);
    if cx.run.choices.search.no_audit || cx.run.winners.is_some() {
        settings.audit = AuditLimit::Off;
    }
    // A verification compares no times, and needs every recorded winner to be valid.
    if cx.run.winners.is_some() {
        settings.timing = Timing { warmup: Some(0), repeats: Some(1), ..Timing::default() };
        settings.failure_policy = FailurePolicy::NeedsWinner;
    }
    settings
}

/// `outputs` gets every trial, even those of a problem that fails.
fn sweep_each(
    cx: &Context,
    place: &Place,
    settings: &Settings,
    ProblemsOf { count, each }: SweptProblems,
    outputs: &mut SweepOutputs,
) -> Result<()> {
    let device = &outputs.results.device.name.clone();
    let mut shares = Shares::among(count);
    for problem in each {
        let Some(problem) = &only_recorded_winner(problem?, cx.run.winners)? else { continue };
        let sweep = Sweep { cx, device, settings, problem, fastest_ms: Default::default() };
        let mut trials = Vec::new();
        let mut winner = find_winner(&sweep, &mut shares, 1.0 / count as f64, &mut trials, place);
        if let (Some(rivals), Ok(Some(Winner { best, trial, .. }))) = (cx.run.rivals, &winner) {
            let params = problem.params(trials[*trial].point);
            rivals.meet((&outputs.results, best), 1.0 / count as f64, |old, referee| {
                problem.variants.duel(old, params, referee)
            });
        }
        outputs.add(problem, trials, winner.as_mut().ok().and_then(Option::take));
        winner?;
    }
    match settings.failure_policy {
        FailurePolicy::AnyFailure | FailurePolicy::FirstFailure => {
            refuse_failures(&outputs.results.trials, place)
        }
        FailurePolicy::NeedsWinner | FailurePolicy::Never => Ok(()),
    }
}

fn refuse_failures(trials: &[Trial], place: &Place) -> Result<()> {
    let mut failed = trials.iter().filter(|trial| trial.has_failed());
    let Some(first) = failed.next() else { return Ok(()) };
    let (count, all) = (failed.count() + 1, trials.len());
    bail!(
        "{count} of {all} trials failed ({}); the first:\n{}",
        place.line(),
        first.describe_failure()
    )
}

/// In a verification, reduces a problem's space to its recorded winner, and returns `None` if the
/// problem had no winner. Without recorded winners, the problem is returned as it is.
fn only_recorded_winner<'a>(
    problem: SweptProblem<'a>,
    winners: Option<&[RecordedWinner]>,
) -> Result<Option<SweptProblem<'a>>> {
    let Some(winners) = winners else { return Ok(Some(problem)) };
    let Some(winner) = winners.iter().find(|winner| winner.is_for(&problem.sweep, &problem.values))
    else {
        return Ok(None);
    };
    if problem.space.params().is_empty() {
        return Ok(Some(problem));
    }
    // The winner gets a space of its own, because this device's space may not contain it.
    let (names, point): (Vec<_>, Vec<_>) =
        winner.point.as_ref().unwrap_or(&winner.params).clone().into_iter().unzip();
    let space = Arc::new(Space::from_points(&names, &[point])?);
    Ok(Some(ProblemOf { space, starts: Vec::new(), ..problem }))
}

/// Sweeps one problem, and adds its trials to `trials`. `share` is the problem's part of the
/// audit's seconds.
fn find_winner(
    sweep: &Sweep,
    shares: &mut Shares,
    share: f64,
    trials: &mut Vec<SweepTrial>,
    place: &Place,
) -> Result<Option<Winner>> {
    let race_limit = sweep.search(shares, trials)?;
    if let Some(failed) = trials.iter().find(|tried| sweep.ends_sweep(&tried.trial)) {
        bail!(failed.trial.describe_failure());
    }
    let objective = &sweep.settings.objective.name;
    match sweep.choose(trials, race_limit, share)? {
        None if sweep.settings.failure_policy == FailurePolicy::NeedsWinner => {
            bail!(messages::no_winner(&place.line(), sweep.problem, trials))
        }
        Some(winner) if objective != TIME_MS && !winner.best.metrics.contains_key(objective) => {
            Err(place.at("metrics").at(objective).error(format!(
                "the objective `{objective}` is a finite number for no valid variant, so none \
                 can win; does it divide by zero?"
            )))
        }
        winner => Ok(winner),
    }
}

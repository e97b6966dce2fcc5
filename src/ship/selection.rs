//! Chooses the few winners that serve all tuned problems, and the order in which to offer variants.

use anyhow::Result;
use graphrun_tune::{Operator, Term, Value};
use indexmap::IndexMap;

use super::candidate::Candidate;
use super::problems::{CaseProblems, Tuned};
use crate::input::Values;
use crate::targets::kernel::Examiner;

/// No tuned problem gets a variant that is worse than its best by more than this share.
const MOST_LOSS: f64 = 0.05;
/// With more problems than this, those that change no choice get no region of their own.
const MANY_REGIONS: usize = 32;
/// What stands for the loss of a variant where it was not timed.
const UNKNOWN_LOSS: f64 = 1e3;

/// Times every winner on every problem, and returns a small set of them that loses little on any.
pub fn winners<'a>(
    examiner: &'a Examiner<'a>,
    case: &'a CaseProblems<'a>,
) -> Result<Vec<Candidate<'a>>> {
    let mut all = Vec::<Candidate>::new();
    for &tuned in &case.tuned {
        if all.iter().all(|known| !known.is(tuned, &tuned.winner)) {
            let params = tuned.best.winner.params.clone();
            let candidate =
                all.push_mut(Candidate::new(examiner, case, tuned, tuned.winner.clone()));
            candidate.params = params;
        }
    }
    for position in 0..case.tuned.len() {
        time_on(examiner, case, position, &mut all)?;
    }
    let (mut kept, mut open) = (Vec::new(), Vec::from_iter(0..case.tuned.len()));
    let serves = |candidate: &Candidate, at: usize| {
        candidate.losses[at].is_some_and(|loss| loss <= MOST_LOSS)
    };
    loop {
        let served =
            |candidate: &Candidate| open.iter().filter(|&&at| serves(candidate, at)).count();
        all.retain(|candidate| served(candidate) > 0);
        let best = (0..all.len()).min_by(|&a, &b| {
            served(&all[b])
                .cmp(&served(&all[a]))
                .then(mean_loss(&all[a], |_| 1.0).total_cmp(&mean_loss(&all[b], |_| 1.0)))
        });
        let Some(best) = best.map(|at| all.remove(at)) else { return Ok(kept) };
        open.retain(|&at| !serves(&best, at));
        kept.push(best);
    }
}

/// Fills in the candidates' losses on one problem. One that the sweep has found wrong there stays so.
pub fn time_on<'a>(
    examiner: &Examiner,
    case: &CaseProblems<'a>,
    position: usize,
    all: &mut [Candidate<'a>],
) -> Result<()> {
    let (tuned, mut sweeps) = (case.tuned[position], IndexMap::<_, Vec<_>>::new());
    for (at, candidate) in all.iter_mut().enumerate() {
        let mut own = tuned.trials.iter().filter(|trial| trial.params == candidate.params);
        match own.find(|trial| trial.has_failed()) {
            Some(trial) => candidate
                .failures
                .push((tuned.values.clone(), format!("{}: {}", trial.status, trial.log))),
            None if candidate.fits(tuned)? => {
                sweeps.entry(&candidate.home.problem.sweep).or_default().push(at)
            }
            None => {}
        }
    }
    let mut costs = Vec::new();
    for members in sweeps.into_values() {
        let (home, changed) = all[members[0]].way_to(tuned);
        let points = Vec::from_iter(members.iter().map(|&at| all[at].point.clone()));
        for (at, (tried, cost)) in
            members.into_iter().zip(examiner.compare(home, &changed, &points)?)
        {
            if tried.trial.has_failed() {
                all[at].failures.push((
                    tuned.values.clone(),
                    format!("{}: {}", tried.trial.status, tried.trial.log),
                ));
            }
            all[at].params = tried.trial.params;
            costs.extend(cost.map(|cost| (at, cost)));
        }
    }
    let best = costs.iter().map(|(_, cost)| *cost).fold(f64::INFINITY, f64::min);
    for (at, cost) in costs {
        all[at].losses[position] =
            Some(if cost == best { 0.0 } else { ((cost - best) / best.abs()).min(UNKNOWN_LOSS) });
    }
    Ok(())
}

/// The weighted mean of the logarithms of a candidate's slowdowns.
fn mean_loss(candidate: &Candidate, weight: impl Fn(usize) -> f64) -> f64 {
    let each = candidate.losses.iter().enumerate();
    each.map(|(at, loss)| weight(at) * loss.unwrap_or(UNKNOWN_LOSS).ln_1p()).sum()
}

/// How unlike some values are to a problem: the product of the ratios of their sizes. A number that
/// is no size counts only as equal or not.
pub fn distance(case: &CaseProblems, tuned: &Tuned) -> Term {
    let differs =
        |name: &String| case.tuned.iter().any(|other| other.values[name] != tuned.values[name]);
    let factor = |(name, variable): (&String, &Term)| {
        let own = tuned.values[name].as_f64().unwrap_or_default();
        if !case.is_size(name) {
            return variable.clone().with(Operator::NotEqual, own) * 0.25 + 1.0;
        }
        let (size, own) = (variable.clone().with(Operator::Max, 1_i64).real(), own.max(1.0));
        (size.clone() * own.recip())
            .with(Operator::Max, Term::from(own).with(Operator::Divide, size))
    };
    case.open
        .iter()
        .filter(|(name, _)| differs(name))
        .map(factor)
        .reduce(|all, next| all * next)
        .unwrap_or(Term::Real(1.0))
}

/// The problems that get a region, each with the order of the candidates there. Of those that lose
/// little on the problem itself, the one that does best on the problems nearby is first.
pub fn regions(case: &CaseProblems, candidates: &[Candidate]) -> Vec<(usize, Vec<usize>)> {
    let distances = Vec::from_iter(case.tuned.iter().map(|tuned| distance(case, tuned)));
    let apart = |from: usize, to: &Values| {
        distances[from]
            .eval(&|name| to.get(name).cloned())
            .as_ref()
            .and_then(Value::as_f64)
            .unwrap_or(f64::INFINITY)
    };
    let order = |at: usize| {
        let is_many = case.tuned.len() > MANY_REGIONS;
        let weight =
            |other: usize| if is_many { 1.0 } else { apart(at, &case.tuned[other].values).recip() };
        let rank = |candidate: &Candidate| {
            [
                candidate.losses[at].unwrap_or(UNKNOWN_LOSS).max(MOST_LOSS),
                mean_loss(candidate, weight),
            ]
        };
        let (ranks, mut order) =
            (Vec::from_iter(candidates.iter().map(rank)), Vec::from_iter(0..candidates.len()));
        order.sort_by(|&a, &b| {
            ranks[a][0].total_cmp(&ranks[b][0]).then(ranks[a][1].total_cmp(&ranks[b][1]))
        });
        (at, order)
    };
    let all = Vec::from_iter((0..case.tuned.len()).map(order));
    if all.len() <= MANY_REGIONS {
        return all;
    }
    let mut kept = vec![all[0].clone()];
    loop {
        let count = kept.len();
        for region @ (at, _) in &all {
            let values = &case.tuned[*at].values;
            let nearest =
                kept.iter().min_by(|a, b| apart(a.0, values).total_cmp(&apart(b.0, values)));
            let chosen = nearest.and_then(|(_, order)| {
                order.iter().find(|&&candidate| candidates[candidate].covers(values))
            });
            let is_served = chosen
                .and_then(|&chosen| candidates[chosen].losses[*at])
                .is_some_and(|loss| loss <= MOST_LOSS);
            kept.extend((!is_served && !kept.contains(region)).then(|| region.clone()));
        }
        if kept.len() == count {
            return kept;
        }
    }
}

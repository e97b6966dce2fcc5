//! The default search: batched Bayesian optimisation, with a share of each batch kept for the
//! neighbours of the best point.

use std::collections::{BTreeMap, HashSet};

use super::candidates::{Axis, Candidate, CandidatePool, axes};
use super::model::{Fit, Forecast, Model, focus};
use super::prior::Prior;
use super::unseen::Unseen;
use crate::space::Space;

/// How many points are evaluated before the model is used. They start with those at `PRIOR_RANKS`
/// in a prior. The ranks thin out, since a prior's very best points are much alike.
const FIRST_BATCH: usize = 6;
const PRIOR_RANKS: [usize; 5] = [0, 2, 8, 26, 80];
/// Each of the others is the best of this many random points. More would always give the same few
/// values, and the corners of the space.
const FIRST_DRAWS: usize = 6;
/// The most evaluations that the model is fitted to. Fitting takes time in the cube of their
/// number.
const MAX_KNOWN: usize = 256;
/// Candidates start as the neighbours of the best few points, and many random points.
const LEADERS: usize = 6;
const RANDOM_CANDIDATES: usize = 1000;
/// So do the best points of a prior.
const PRIOR_CANDIDATES: usize = 300;
/// Then, in each of a few rounds, the neighbours of the most promising candidates join them.
const CLIMBS: usize = 2;
const CLIMBERS: usize = 8;
/// How many of the most promising candidates compete for the places in a batch.
const SHORTLIST: usize = 400;
/// The model predicts merit, where higher is better. These are the merit of the best evaluation,
/// and the most that a failure gets.
const BEST: f32 = 1.0;
const POOR: f32 = 0.6;
/// How fast merit falls with cost, at a [`focus`] of 1.
const STEEPNESS: f32 = 2.0;
/// The share of a merit that comes from its rank. This keeps nearly equal costs apart.
const BY_RANK: f32 = 0.6;

pub(super) struct Guided<'a> {
    space: &'a Space,
    axes: Vec<Axis>,
    model: Model,
    /// The cost of each evaluated point. It is infinite for a failure.
    costs: BTreeMap<u64, f64>,
    pub prior: Prior,
}

impl<'a> Guided<'a> {
    pub fn new(space: &'a Space) -> Self {
        Self {
            space,
            axes: axes(space),
            model: Model::new(space.params()),
            costs: BTreeMap::new(),
            prior: Prior::new(&[], space),
        }
    }

    pub fn observe(&mut self, index: u64, cost: Option<f64>) {
        self.costs.insert(index, cost.unwrap_or(f64::INFINITY));
    }

    /// Fills a batch. Batches grow as the search goes on, since each further result teaches less.
    pub fn fill(&mut self, batch: &mut Vec<u64>, unseen: &mut Unseen) {
        let has_prior = !self.prior.ranking.is_empty();
        let size = match self.costs.len() {
            0 => FIRST_BATCH,
            // A prior is given where each evaluation counts, so each should inform the next.
            count if count < 24 && has_prior => 2,
            1..24 => 3,
            24..48 => 4,
            count => (count / 9).clamp(8, 64),
        };
        if self.costs.len() >= FIRST_BATCH && self.costs.values().any(|cost| cost.is_finite()) {
            self.choose(size, batch, unseen);
        } else {
            let leaders =
                PRIOR_RANKS.iter().filter_map(|&rank| self.prior.ranking.get(rank).copied());
            batch.extend(leaders.filter(|&index| unseen.take(index)));
            self.spread(size, batch, unseen);
        }
        batch.extend((batch.len()..size).map_while(|_| unseen.take_any()));
    }

    /// Fills a batch without the model, with well-aligned points that have few values in common.
    fn spread(&self, size: usize, batch: &mut Vec<u64>, unseen: &mut Unseen) {
        if self.space.is_empty() {
            return;
        }
        for _ in batch.len()..size {
            let chosen = Vec::from_iter(batch.iter().map(|&index| self.space.coordinates(index)));
            let appeal = |Candidate { coordinates, .. }: &Candidate| {
                let pairs = chosen.iter().flat_map(|other| other.iter().zip(coordinates));
                self.prior.alignment(coordinates) - pairs.filter(|(a, b)| a == b).count() as f32
            };
            let mut pool = CandidatePool::new(self.space, &self.axes, unseen);
            pool.add_random(FIRST_DRAWS);
            let best = pool.candidates.into_iter().max_by(|a, b| appeal(a).total_cmp(&appeal(b)));
            batch.extend(best.map(|best| best.index).filter(|&index| unseen.take(index)));
        }
    }

    fn choose(&mut self, size: usize, batch: &mut Vec<u64>, unseen: &mut Unseen) {
        let prior = &self.prior;
        let (indices, merits): (Vec<_>, Vec<_>) = self.evidence().into_iter().unzip();
        let known = Vec::from_iter(indices.iter().map(|&index| self.space.coordinates(index)));
        let hints =
            Vec::from_iter(indices.iter().zip(&known).map(|(&index, at)| prior.hint(index, at)));
        let known: Vec<_> = known.iter().map(Vec::as_slice).collect();
        let fit = self.model.fit(&known, &merits, &hints);

        let mut pool = CandidatePool::new(self.space, &self.axes, unseen);
        pool.add_neighbours(known[0]);
        let near_best = pool.candidates.len();
        known.iter().take(LEADERS).skip(1).for_each(|leader| pool.add_neighbours(leader));
        prior.ranking.iter().take(PRIOR_CANDIDATES).for_each(|&index| pool.add(index));
        pool.add_random(RANDOM_CANDIDATES);
        let others =
            climb(&mut pool, &fit, prior).into_iter().filter(|&at| at >= near_best).take(SHORTLIST);
        let candidates = pool.candidates;
        let shortlist: Vec<_> = (0..near_best).chain(others).map(|at| &candidates[at]).collect();

        let mut forecast = forecast(&fit, prior, shortlist.iter().copied());
        let mut open: Vec<_> = (0..shortlist.len()).collect();
        while batch.len() < size {
            // Real kernels have single points that are much faster than those around them, which a
            // model smooths over. An eighth of each batch therefore goes to neighbours of the best
            // point.
            let local = open.partition_point(|&at| at < near_best);
            let eligible = if batch.len() < size / 8 && local > 0 { local } else { open.len() };
            let improvements = open[..eligible]
                .iter()
                .map(|&at| forecast.expected_improvement(at, BEST, prior.caution()))
                .enumerate();
            let Some((chosen, _)) = improvements.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let chosen = open.remove(chosen);
            if unseen.take(shortlist[chosen].index) {
                forecast.assume_evaluated(chosen);
                batch.push(shortlist[chosen].index);
            }
        }
    }

    /// The evaluated points with their merits, best first. Merit falls with cost as speed falls
    /// with time, so the model concentrates on the good points. Scaling or shifting all costs
    /// leaves the merits the same.
    fn evidence(&self) -> Vec<(u64, f32)> {
        let mut ranked: Vec<_> = self.costs.iter().map(|(&index, &cost)| (index, cost)).collect();
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
        let successes = ranked.partition_point(|(_, cost)| cost.is_finite());
        // The costs are halved, so that the difference of two finite costs is finite.
        let excess = |rank: usize| ranked[rank].1 / 2.0 - ranked[0].1 / 2.0;
        let quartile = successes * 3 / 4;
        let unit = excess(quartile).max(f64::MIN_POSITIVE);
        let steepness = STEEPNESS * focus(ranked.len());
        let merit = |rank: usize| {
            let by_cost = BEST / (1.0 + steepness * (excess(rank) / unit) as f32);
            let better = ranked.partition_point(|(_, cost)| *cost < ranked[rank].1);
            let by_rank = BEST * (1.0 - 0.5 * better as f32 / successes as f32);
            by_cost + BY_RANK * (by_rank - by_cost)
        };
        // Failures often border on the best points, so they must not count as the very worst.
        let failure = merit(quartile).min(POOR);
        // With more than `MAX_KNOWN` evaluations, half of the places go to the best ones, and half
        // to an even sample of the rest.
        let (count, half) = (ranked.len().min(MAX_KNOWN), MAX_KNOWN / 2);
        let rank_at = |place: usize| match place.checked_sub(half) {
            Some(beyond) => half + beyond * (ranked.len() - half) / (count - half),
            None => place,
        };
        let entry =
            |rank: usize| (ranked[rank].0, if rank < successes { merit(rank) } else { failure });
        (0..count).map(rank_at).map(entry).collect()
    }
}

/// Adds the neighbours of the most promising candidates to the pool, in several rounds. Returns the
/// candidates' positions in the pool, most promising first.
fn climb(pool: &mut CandidatePool, fit: &Fit, prior: &Prior) -> Vec<usize> {
    let mut ranking: Vec<(usize, f32)> = Vec::new();
    let mut expanded = HashSet::new();
    for _ in 0..=CLIMBS {
        for &(at, _) in ranking.iter().filter(|(at, _)| expanded.insert(*at)).take(CLIMBERS) {
            let centre = pool.candidates[at].coordinates.clone();
            pool.add_neighbours(&centre);
        }
        let fresh = ranking.len()..pool.candidates.len();
        let forecast = forecast(fit, prior, pool.candidates[fresh.clone()].iter());
        ranking.extend(fresh.enumerate().map(|(offset, at)| {
            (at, forecast.expected_improvement(offset, BEST, prior.caution()))
        }));
        ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
    }
    ranking.into_iter().map(|(at, _)| at).collect()
}

fn forecast<'a, 'm>(
    fit: &Fit<'m>,
    prior: &Prior,
    candidates: impl Iterator<Item = &'a Candidate>,
) -> Forecast<'m> {
    let (coordinates, hints): (Vec<_>, Vec<_>) = candidates
        .map(|Candidate { index, coordinates }| (&coordinates[..], prior.hint(*index, coordinates)))
        .unzip();
    fit.forecast(&coordinates, &hints)
}

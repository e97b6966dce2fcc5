//! The default search: batched Bayesian optimisation, with a share of each batch kept for the
//! neighbours of the best point.

use std::collections::{BTreeMap, HashSet};

use super::Unseen;
use super::candidates::{Axis, Candidate, Pool, axes};
use super::model::{Fit, Model};
use crate::space::Space;

/// Random evaluations before the model is trusted.
const SURVEY: usize = 16;
/// The most evaluations that the model is fitted to, as its cost is cubic in them.
const MAX_KNOWN: usize = 256;
/// Candidates start as the neighbours of the best few points, and many random points.
const LEADERS: usize = 6;
const RANDOM_CANDIDATES: usize = 1000;
/// Then, in each of a few rounds, the neighbours of the most promising candidates join them.
const CLIMBS: usize = 2;
const CLIMBERS: usize = 8;
/// The candidates that compete for the places of a batch.
const SHORTLIST: usize = 400;
/// The merit of the best evaluation, and of the one at the upper quartile of cost.
const BEST: f32 = 1.0;
const POOR: f32 = 2.0 / 3.0;
/// The share of a merit that comes from its rank, which keeps near costs apart.
const BY_RANK: f32 = 0.3;

pub(super) struct Guided<'a> {
    space: &'a Space,
    axes: Vec<Axis>,
    model: Model,
    /// Infinite for a failure.
    costs: BTreeMap<u64, f64>,
}

impl<'a> Guided<'a> {
    pub fn new(space: &'a Space) -> Self {
        Self { space, axes: axes(space), model: Model::new(space.params()), costs: BTreeMap::new() }
    }

    pub fn observe(&mut self, index: u64, cost: Option<f64>) {
        self.costs.insert(index, cost.unwrap_or(f64::INFINITY));
    }

    /// Fills a batch. Each result teaches less as they add up, so batches can grow.
    pub fn fill(&mut self, batch: &mut Vec<u64>, unseen: &mut Unseen) {
        let size = (self.costs.len() / 9).clamp(8, 64);
        if self.costs.len() >= SURVEY && self.costs.values().any(|cost| cost.is_finite()) {
            self.choose(size, batch, unseen);
        }
        batch.extend((batch.len()..size).map_while(|_| unseen.take_any()));
    }

    fn choose(&mut self, size: usize, batch: &mut Vec<u64>, unseen: &mut Unseen) {
        let (known, merits): (Vec<_>, Vec<_>) = self
            .evidence()
            .into_iter()
            .map(|(index, merit)| (self.space.coordinates(index), merit))
            .unzip();
        let known: Vec<_> = known.iter().map(Vec::as_slice).collect();
        let fit = self.model.fit(&known, &merits);

        let mut pool = Pool::new(self.space, &self.axes, unseen);
        pool.add_neighbours(known[0]);
        let near_best = pool.candidates.len();
        known[1..LEADERS].iter().for_each(|leader| pool.add_neighbours(leader));
        pool.add_random(RANDOM_CANDIDATES);
        let others =
            climb(&mut pool, &fit).into_iter().filter(|&at| at >= near_best).take(SHORTLIST);
        let candidates = pool.candidates;
        let shortlist: Vec<_> = (0..near_best).chain(others).map(|at| &candidates[at]).collect();

        let mut forecast = fit.forecast(&coordinates(shortlist.iter().copied()));
        let mut open: Vec<_> = (0..shortlist.len()).collect();
        for place in batch.len()..size {
            // A model smooths over the lone spikes that real kernels have; a neighbour can hit one.
            let local = open.partition_point(|&at| at < near_best);
            let eligible = if place < size / 8 && local > 0 { local } else { open.len() };
            let promises =
                open[..eligible].iter().map(|&at| forecast.promise(at, BEST)).enumerate();
            let Some((chosen, _)) = promises.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let chosen = open.remove(chosen);
            forecast.assume_evaluated(chosen);
            unseen.take(shortlist[chosen].index);
            batch.push(shortlist[chosen].index);
        }
    }

    /// Evaluations with their merits, best first. Merit falls with cost as speed does with time,
    /// so that the model spends itself on the good points, and it ignores the cost's unit and zero.
    fn evidence(&self) -> Vec<(u64, f32)> {
        let mut ranked: Vec<_> = self.costs.iter().map(|(&index, &cost)| (index, cost)).collect();
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
        let successes = ranked.partition_point(|(_, cost)| cost.is_finite());
        // Halved, so that the difference of two finite costs is finite.
        let excess = |rank: usize| ranked[rank].1 / 2.0 - ranked[0].1 / 2.0;
        let unit = excess(successes * 3 / 4).max(f64::MIN_POSITIVE);
        let merit = |rank: usize| {
            let by_cost = BEST / (1.0 + (BEST / POOR - 1.0) * (excess(rank) / unit) as f32);
            let better = ranked.partition_point(|(_, cost)| *cost < ranked[rank].1);
            let by_rank = BEST * (1.0 - 0.5 * better as f32 / successes as f32);
            by_cost + BY_RANK * (by_rank - by_cost)
        };
        let failure = merit(successes - 1).min(POOR);
        // Past the limit: the best half of the places, and an even sample of the rest.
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

/// Grows the pool towards higher promise, and returns its positions, most promising first.
fn climb(pool: &mut Pool, fit: &Fit) -> Vec<usize> {
    let mut ranking: Vec<(usize, f32)> = Vec::new();
    let mut expanded = HashSet::new();
    for _ in 0..=CLIMBS {
        for &(at, _) in ranking.iter().filter(|(at, _)| expanded.insert(*at)).take(CLIMBERS) {
            let centre = pool.candidates[at].coordinates.clone();
            pool.add_neighbours(&centre);
        }
        let fresh = ranking.len()..pool.candidates.len();
        let forecast = fit.forecast(&coordinates(pool.candidates[fresh.clone()].iter()));
        ranking.extend(fresh.enumerate().map(|(offset, at)| (at, forecast.promise(offset, BEST))));
        ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
    }
    ranking.into_iter().map(|(at, _)| at).collect()
}

fn coordinates<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> Vec<&'a [u32]> {
    candidates.map(|candidate| &candidate.coordinates[..]).collect()
}

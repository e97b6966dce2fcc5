//! Chooses which points of a space to evaluate, in batches.

mod candidates;
mod features;
mod guided;
mod model;

use std::collections::{HashMap, HashSet};

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use crate::space::Space;
use guided::Guided;

/// The batch of a search that does not learn from its results.
const BLIND_BATCH: usize = 64;

type Random = Xoshiro256PlusPlus;

/// How a [`Search`] chooses.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Every point, in order.
    Exhaustive,
    /// Uniformly, without repeats.
    Random,
    /// Where a model of the results so far expects an improvement.
    #[default]
    Guided,
}

/// A search in progress. Its proposals depend on the space, the seed, the starts and the costs
/// observed, and on nothing else, so that a search is resumed or extended by replaying it.
pub struct Search<'a> {
    space: &'a Space,
    strategy: Strategy,
    starts: Vec<u64>,
    unseen: Unseen,
    guided: Guided<'a>,
}

impl<'a> Search<'a> {
    /// A search that proposes the points `starts` before any other.
    pub fn new(space: &'a Space, strategy: Strategy, seed: u64, starts: &[u64]) -> Self {
        let mut unseen = Unseen::new(space.len(), seed);
        let starts = starts.iter().copied().filter(|&index| unseen.take(index)).collect();
        Self { space, strategy, starts, unseen, guided: Guided::new(space) }
    }

    /// The next batch, most promising first. It is empty once every point has been proposed.
    pub fn propose(&mut self) -> Vec<u64> {
        let mut batch = std::mem::take(&mut self.starts);
        let unseen = &mut self.unseen;
        let room = BLIND_BATCH.saturating_sub(batch.len());
        match self.strategy {
            Strategy::Exhaustive => batch.extend((0..room).map_while(|_| unseen.take_first())),
            Strategy::Random => batch.extend((0..room).map_while(|_| unseen.take_any())),
            Strategy::Guided => self.guided.fill(&mut batch, unseen),
        }
        batch
    }

    /// Records a point's cost, where lower is better, or `None` if it failed. The order of the
    /// observations between two proposals does not matter.
    pub fn observe(&mut self, index: u64, cost: Option<f64>) {
        if index < self.space.len() {
            self.unseen.take(index);
            self.guided.observe(index, cost.filter(|cost| cost.is_finite()));
        }
    }
}

/// The points not yet proposed, in memory proportional to those that were.
struct Unseen {
    len: u64,
    taken: HashSet<u64>,
    /// No point before this one is left.
    first: u64,
    random: Random,
    /// A Fisher-Yates shuffle of all the indices, stored as its differences from `0..len`.
    moved: HashMap<u64, u64>,
    drawn: u64,
}

impl Unseen {
    fn new(len: u64, seed: u64) -> Self {
        let random = Random::seed_from_u64(seed);
        Self { len, taken: HashSet::new(), first: 0, random, moved: HashMap::new(), drawn: 0 }
    }

    fn contains(&self, index: u64) -> bool {
        index < self.len && !self.taken.contains(&index)
    }

    /// Takes a point, if it is still there.
    fn take(&mut self, index: u64) -> bool {
        index < self.len && self.taken.insert(index)
    }

    fn take_first(&mut self) -> Option<u64> {
        self.first = (self.first..self.len).find(|&index| self.take(index))?;
        Some(self.first)
    }

    fn take_any(&mut self) -> Option<u64> {
        while self.drawn < self.len {
            let slot = self.random.random_range(self.drawn..self.len);
            let displaced = self.moved.get(&self.drawn).copied().unwrap_or(self.drawn);
            let index = self.moved.insert(slot, displaced).unwrap_or(slot);
            self.moved.remove(&self.drawn);
            self.drawn += 1;
            if self.take(index) {
                return Some(index);
            }
        }
        None
    }
}

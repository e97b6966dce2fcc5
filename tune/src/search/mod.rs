//! Chooses which points of a space to evaluate, in batches.

mod candidates;
mod features;
mod guided;
mod model;
mod prior;
mod unseen;

use serde::{Deserialize, Serialize};

use crate::space::Space;
use guided::Guided;
use prior::Prior;
use unseen::Unseen;

/// The size of a batch, for the strategies that do not learn from their results.
const FIXED_BATCH: usize = 64;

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

/// A search in progress. Its proposals depend only on the space, the seed, the starting points and
/// the observed costs. A search can therefore be resumed or extended by replaying it.
pub struct Search<'a> {
    space: &'a Space,
    strategy: Strategy,
    starts: Vec<u64>,
    unseen: Unseen<'a>,
    guided: Guided<'a>,
}

impl<'a> Search<'a> {
    /// A search that proposes the points `starts` before any other.
    pub fn new(space: &'a Space, strategy: Strategy, seed: u64, starts: &[u64]) -> Self {
        let mut unseen = Unseen::new(space, seed);
        let starts = starts.iter().copied().filter(|&index| unseen.take(index)).collect();
        Self { space, strategy, starts, unseen, guided: Guided::new(space) }
    }

    /// Tells a guided search the costs that the same kernel has had elsewhere: before an edit, at
    /// other sizes or on other devices. Each list has points of this space, with `None` for a
    /// failure. The search trusts them only as far as its own results agree.
    #[must_use]
    pub fn with_priors(mut self, sweeps: &[Vec<(u64, Option<f64>)>]) -> Self {
        self.guided.prior = Prior::new(sweeps, self.space);
        self
    }

    /// The next batch, most promising first. It is empty once every point has been proposed.
    pub fn propose(&mut self) -> Vec<u64> {
        let mut batch = std::mem::take(&mut self.starts);
        let unseen = &mut self.unseen;
        let room = FIXED_BATCH.saturating_sub(batch.len());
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

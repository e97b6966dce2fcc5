//! What the same kernel's results elsewhere suggest about each point.

use std::collections::BTreeMap;

/// A hint for each point that earlier sweeps have tried. It is the logit of the point's rank there,
/// so that 0 is the median and every halving of the rank adds as much.
#[derive(Default)]
pub(super) struct Prior {
    hints: BTreeMap<u64, f32>,
    /// The points, from the most promising to the least.
    pub ranking: Vec<u64>,
}

impl Prior {
    /// Takes each earlier sweep's points with their costs, or `None` where they failed.
    pub fn new(sweeps: &[Vec<(u64, Option<f64>)>], points: u64) -> Self {
        let mut sums = BTreeMap::<u64, (f32, f32)>::new();
        for sweep in sweeps {
            let cost = |cost: Option<f64>| cost.filter(|cost| cost.is_finite()).unwrap_or(f64::MAX);
            let mut costs = Vec::from_iter(sweep.iter().map(|(_, measured)| cost(*measured)));
            costs.sort_by(f64::total_cmp);
            for &(index, measured) in sweep.iter().filter(|(index, _)| *index < points) {
                let better = costs.partition_point(|other| *other < cost(measured));
                let not_worse = costs.partition_point(|other| *other <= cost(measured));
                let share = (better + not_worse) as f32 / (2 * costs.len()) as f32;
                let (sum, count) = sums.entry(index).or_default();
                (*sum, *count) = (*sum + libm::logf((1.0 - share) / share), *count + 1.0);
            }
        }
        let hints =
            BTreeMap::from_iter(sums.into_iter().map(|(index, (sum, count))| (index, sum / count)));
        let mut ranking = Vec::from_iter(hints.keys().copied());
        ranking.sort_by(|a, b| hints[b].total_cmp(&hints[a]));
        Self { hints, ranking }
    }

    /// A prior draws the evaluations together, so the model knows less of the rest than it seems to.
    pub fn caution(&self) -> f32 {
        if self.ranking.is_empty() { 1.0 } else { 1.45 }
    }

    pub fn hint(&self, index: u64) -> f32 {
        self.hints.get(&index).copied().unwrap_or(0.0)
    }
}

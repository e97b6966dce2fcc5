//! What is known of each point before it is evaluated: how the same kernel did there elsewhere,
//! or else how well its sizes suit hardware.

use std::collections::BTreeMap;

use crate::Value;
use crate::space::{Parameter, Space};

/// A parameter that reaches this value is taken for a size, such as that of a block or a tile.
/// Smaller ones are often counts, or the numbers of methods.
const WARP: i64 = 32;
/// The hint for each unit of the logarithm of a size's odd factor.
const MISALIGNED: f32 = -1.5;

pub(super) struct Prior {
    /// A hint for each point that earlier sweeps have tried. It is the logit of the point's rank
    /// there, so that 0 is the median and every halving of the rank adds as much.
    hints: BTreeMap<u64, f32>,
    /// The points, from the most promising to the least.
    pub ranking: Vec<u64>,
    /// A hint for each value of each parameter.
    alignments: Vec<Vec<f32>>,
}

impl Prior {
    /// Takes each earlier sweep's points with their costs, or `None` where they failed.
    pub fn new(sweeps: &[Vec<(u64, Option<f64>)>], space: &Space) -> Self {
        let mut sums = BTreeMap::<u64, (f32, f32)>::new();
        for sweep in sweeps {
            let cost = |cost: Option<f64>| cost.filter(|cost| cost.is_finite()).unwrap_or(f64::MAX);
            let mut costs = Vec::from_iter(sweep.iter().map(|(_, measured)| cost(*measured)));
            costs.sort_by(f64::total_cmp);
            for &(index, measured) in sweep.iter().filter(|(index, _)| *index < space.len()) {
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
        Self { hints, ranking, alignments: space.params().iter().map(alignments).collect() }
    }

    /// A prior draws the evaluations together, so the model knows less of the rest than it seems to.
    pub fn caution(&self) -> f32 {
        if self.ranking.is_empty() { 1.0 } else { 1.45 }
    }

    /// How promising a point is. The model learns how far to trust this.
    pub fn hint(&self, index: u64, coordinates: &[u32]) -> f32 {
        self.hints.get(&index).copied().unwrap_or_else(|| self.alignment(coordinates))
    }

    /// The hint from a point's sizes alone. It is 0 if each is as well aligned as it can be.
    pub fn alignment(&self, coordinates: &[u32]) -> f32 {
        self.alignments.iter().zip(coordinates).map(|(hints, &choice)| hints[choice as usize]).sum()
    }
}

/// Warps, cache lines and most problems come in powers of two, so a size tends to fit them better
/// the smaller its odd factor is: 128 before 96, and 96 before 112.
fn alignments(param: &Parameter) -> Vec<f32> {
    let is_size = param.values.iter().any(|value| value.as_i64() >= Some(WARP));
    let hint = |value: &Value| match value.as_i64() {
        Some(size @ 1..) if is_size => {
            MISALIGNED * libm::logf((size >> size.trailing_zeros()).min(WARP) as f32)
        }
        _ => 0.0,
    };
    let best = param.values.iter().map(hint).fold(f32::MIN, f32::max);
    param.values.iter().map(|value| hint(value) - best).collect()
}

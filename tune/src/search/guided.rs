//! The default search: neighbours of the best points, mixed with random ones.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;

use super::Unseen;
use crate::space::Space;

pub(super) struct Guided<'a> {
    space: &'a Space,
    costs: BTreeMap<u64, Option<f64>>,
}

impl<'a> Guided<'a> {
    pub fn new(space: &'a Space) -> Self {
        Self { space, costs: BTreeMap::new() }
    }

    pub fn observe(&mut self, index: u64, cost: Option<f64>) {
        self.costs.insert(index, cost);
    }

    pub fn fill(&mut self, batch: &mut Vec<u64>, unseen: &mut Unseen) {
        let size = (self.costs.len() / 8).clamp(8, 64);
        let mut ranked: Vec<_> =
            self.costs.iter().filter_map(|(&index, &cost)| Some((cost?, index))).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, index) in ranked.into_iter().take(16) {
            let point = self.space.coordinates(index);
            let mut near = Vec::new();
            for (axis, param) in self.space.params().iter().enumerate() {
                let mut other = point.clone();
                for choice in 0..param.values.len().min(256) {
                    other[axis] = choice as u32;
                    near.extend(self.space.index(&other).filter(|&index| unseen.contains(index)));
                }
            }
            near.shuffle(&mut unseen.random);
            let room = (size * 3 / 4).saturating_sub(batch.len());
            batch.extend(near.into_iter().filter(|&index| unseen.take(index)).take(room));
        }
        batch.extend((batch.len()..size).map_while(|_| unseen.take_any()));
    }
}

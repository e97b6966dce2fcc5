//! Keeps track of the points that a search has not proposed yet, and draws from them.

use std::collections::{HashMap, HashSet};

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

use crate::space::Space;

/// The points that have not been proposed yet. Memory grows only with the points that have been.
pub(super) struct Unseen<'a> {
    space: &'a Space,
    len: u64,
    taken: HashSet<u64>,
    /// No point before this one is left.
    first: u64,
    pub random: Random,
    /// A Fisher-Yates shuffle of all the indices, stored as its differences from `0..len`.
    moved: HashMap<u64, u64>,
    drawn: u64,
}

impl<'a> Unseen<'a> {
    pub fn new(space: &'a Space, seed: u64) -> Self {
        let (len, random) = (space.len(), Random::seed_from_u64(seed));
        Self {
            space,
            len,
            taken: HashSet::new(),
            first: 0,
            random,
            moved: HashMap::new(),
            drawn: 0,
        }
    }

    pub fn contains(&self, index: u64) -> bool {
        index < self.len && !self.taken.contains(&index)
    }

    /// Marks a point as proposed. Returns false if it already was, is not in the space, or
    /// fails its test.
    pub fn take(&mut self, index: u64) -> bool {
        index < self.len && self.taken.insert(index) && self.space.passes_test(index)
    }

    pub fn take_first(&mut self) -> Option<u64> {
        self.first = (self.first..self.len).find(|&index| self.take(index))?;
        Some(self.first)
    }

    pub fn take_any(&mut self) -> Option<u64> {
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

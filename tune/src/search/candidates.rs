//! Gathers candidates: the unevaluated points that the model is asked to rate.

use std::collections::HashSet;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::features::ascending_choices;
use super::unseen::Unseen;
use crate::space::Space;

/// If a parameter has more values than this, only the nearest values and some random ones are
/// tried.
const MAX_CHOICES: usize = 48;
const MAX_NEIGHBOURS: usize = 192;
/// If changing one parameter breaks a constraint, a second one is changed at random this many
/// times.
const REPAIRS: usize = 6;

/// A parameter with more than one value.
pub(super) struct Axis {
    param: usize,
    /// The positions of the parameter's values, from the least value to the greatest. `rank_of` is
    /// the inverse.
    by_size: Vec<u32>,
    rank_of: Vec<usize>,
}

pub(super) fn axes(space: &Space) -> Vec<Axis> {
    let varying = space.params().iter().enumerate().filter(|(_, param)| param.values.len() > 1);
    varying
        .map(|(position, param)| {
            let by_size = ascending_choices(param);
            let mut rank_of = vec![0; by_size.len()];
            by_size.iter().enumerate().for_each(|(rank, &choice)| rank_of[choice as usize] = rank);
            Axis { param: position, by_size, rank_of }
        })
        .collect()
}

pub(super) struct Candidate {
    pub index: u64,
    pub coordinates: Vec<u32>,
}

pub(super) struct CandidatePool<'a, 's> {
    space: &'a Space,
    axes: &'a [Axis],
    unseen: &'a mut Unseen<'s>,
    offered: HashSet<u64>,
    pub candidates: Vec<Candidate>,
}

impl<'a, 's> CandidatePool<'a, 's> {
    pub fn new(space: &'a Space, axes: &'a [Axis], unseen: &'a mut Unseen<'s>) -> Self {
        Self { space, axes, unseen, offered: HashSet::new(), candidates: Vec::new() }
    }

    pub fn add_random(&mut self, count: usize) {
        for _ in 0..count {
            let index = self.unseen.random.random_range(0..self.space.len());
            self.add(index);
        }
    }

    pub fn add(&mut self, index: u64) {
        if self.is_new(index) {
            self.candidates.push(Candidate { index, coordinates: self.space.coordinates(index) });
        }
    }

    /// Adds the points that differ from `centre` in one parameter.
    pub fn add_neighbours(&mut self, centre: &[u32]) {
        let mut point = centre.to_vec();
        for (param, choice) in self.moves(centre) {
            point[param] = choice;
            let mut valid = self.offer(&point);
            for _ in 0..REPAIRS {
                if valid {
                    break;
                }
                let random = &mut self.unseen.random;
                let Some(other) = self.axes.choose(random).filter(|axis| axis.param != param)
                else {
                    continue;
                };
                point[other.param] = random.random_range(0..other.by_size.len() as u32);
                valid = self.offer(&point);
                point[other.param] = centre[other.param];
            }
            point[param] = centre[param];
        }
    }

    /// The changes to try on `centre`, each a parameter and the position of its new value.
    fn moves(&mut self, centre: &[u32]) -> Vec<(usize, u32)> {
        let mut moves = Vec::new();
        for Axis { param, by_size, rank_of } in self.axes {
            let far = if by_size.len() > MAX_CHOICES { MAX_CHOICES / 2 } else { 0 };
            let near = by_size.len().min(MAX_CHOICES - far);
            let first =
                rank_of[centre[*param] as usize].saturating_sub(near / 2).min(by_size.len() - near);
            let anywhere = (0..far).filter_map(|_| by_size.choose(&mut self.unseen.random));
            moves.extend(
                by_size[first..][..near].iter().chain(anywhere).map(|&choice| (*param, choice)),
            );
        }
        moves.shuffle(&mut self.unseen.random);
        moves.truncate(MAX_NEIGHBOURS);
        moves
    }

    /// Adds a point if it is new. Returns whether the point meets the constraints.
    fn offer(&mut self, coordinates: &[u32]) -> bool {
        let Some(index) = self.space.index(coordinates) else { return false };
        if self.is_new(index) {
            self.candidates.push(Candidate { index, coordinates: coordinates.to_vec() });
        }
        true
    }

    fn is_new(&mut self, index: u64) -> bool {
        self.unseen.contains(index) && self.offered.insert(index)
    }
}

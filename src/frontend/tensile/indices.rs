//! Which indices each factor has, and how it reads them.

use super::yaml::{Map, Node, Result};

/// The largest stride, offset or pad that a config may give, in elements.
pub const MOST_STRIDE: i64 = 1 << 40;
const MOST_INDEX: i64 = 14;

#[derive(Clone, Debug, Default)]
pub struct Indices {
    /// How many indices C and D have. The others are summed over.
    pub kept: usize,
    pub factors: [Factor; 2],
}

#[derive(Clone, Debug, Default)]
pub struct Factor {
    /// The index of each axis, fastest axis first.
    pub indices: Vec<usize>,
    /// The indices whose stride is the same in every problem, each with that stride.
    pub fixed_strides: Vec<(usize, usize)>,
    pub mirrored: Vec<usize>,
    pub pads: Vec<Pad>,
    pub is_conjugated: bool,
}

/// A ZeroPad entry. Each problem gives the ends that are `None`.
#[derive(Clone, Copy, Debug)]
pub struct Pad {
    pub free: usize,
    pub bound: usize,
    pub ends: [Option<usize>; 2],
}

impl Indices {
    fn new(kept: usize, factors: [Vec<usize>; 2]) -> Self {
        Self { kept, factors: factors.map(|indices| Factor { indices, ..Factor::default() }) }
    }

    pub fn of_gemm(map: &Map) -> Result<Self> {
        let kept = 2 + usize::from(map.flag("Batched", false)?);
        let along_k = [map.flag("TransposeA", false)?, !map.flag("TransposeB", true)?];
        let indices = |free: usize| {
            let matrix = if along_k[free] { [kept, free] } else { [free, kept] };
            matrix.into_iter().chain(2..kept).collect()
        };
        Ok(Self::new(kept, [0, 1].map(indices)))
    }

    pub fn of_contraction(node: &Node, map: &Map) -> Result<Self> {
        let read = |key: &str, usual: [usize; 2]| {
            let Some(list) = map.get(key) else { return Ok(usual.into()) };
            let indices = list.ints(key, 0..=MOST_INDEX)?;
            if indices.is_empty()
                || (1..indices.len()).any(|at| indices[..at].contains(&indices[at]))
            {
                return Err(
                    list.error(format!("{key} needs one or more indices, and each only once"))
                );
            }
            Ok(indices.into_iter().map(|index| index as usize).collect())
        };
        let kept = map.int("NumIndicesC", 2, 1..=MOST_INDEX)? as usize;
        let indices = Self::new(
            kept,
            [read("IndexAssignmentsA", [0, 2])?, read("IndexAssignmentsB", [1, 2])?],
        );
        for index in 0..indices.rank() {
            let users =
                indices.factors.iter().filter(|factor| factor.indices.contains(&index)).count();
            if users < 1 + usize::from(index >= kept) {
                let which = if index < kept { "one of" } else { "both" };
                return Err(node.error(format!(
                    "index {index} must be in {which} IndexAssignmentsA and IndexAssignmentsB"
                )));
            }
        }
        Ok(indices)
    }

    /// How many sizes a problem has.
    pub fn rank(&self) -> usize {
        let indices = self.factors.iter().flat_map(|factor| &factor.indices);
        indices.fold(self.kept, |rank, index| rank.max(index + 1))
    }

    /// Reads the keys that change how A and B are read. A convolution has its own strides and pads.
    pub fn read_access(&mut self, map: &Map, is_convolution: bool) -> Result<()> {
        for (factor, letter) in self.factors.iter_mut().zip(["A", "B"]) {
            let axes = factor.indices.clone();
            let has = |index: i64| axes.contains(&(index as usize));
            let is_bound = |index: i64| has(index) && index as usize >= self.kept;
            let [strides, pads, mirrors] =
                ["SetConstStride", "ZeroPad", "MirrorDims"].map(|key| format!("{key}{letter}"));
            for pair in map.list(&strides)?.iter().filter(|_| !is_convolution) {
                match pair.ints(&strides, 0..=MOST_STRIDE)?[..] {
                    [index, stride] if has(index) => {
                        factor.fixed_strides.push((index as usize, stride as usize))
                    }
                    _ => {
                        return Err(pair.error(format!(
                            "{strides} takes [index, stride] pairs, with an index from {axes:?}"
                        )));
                    }
                }
            }
            for entry in map.list(&pads)?.iter().filter(|_| !is_convolution) {
                match entry.ints(&pads, -1..=MOST_STRIDE)?[..] {
                    [free, bound, start, end]
                        if has(free) && !is_bound(free) && is_bound(bound) =>
                    {
                        let ends = [start, end].map(|end| end.try_into().ok());
                        factor.pads.push(Pad { free: free as usize, bound: bound as usize, ends });
                    }
                    _ => {
                        return Err(entry.error(format!(
                            "{pads} takes [free, bound, start, end], with indices from {axes:?}"
                        )));
                    }
                }
            }
            for entry in map.list(&mirrors)? {
                match entry.int(&mirrors, 0..=MOST_INDEX)? {
                    index if is_bound(index) => factor.mirrored.push(index as usize),
                    _ => {
                        return Err(
                            entry.error(format!("{mirrors} takes indices that are summed over"))
                        );
                    }
                }
            }
            factor.is_conjugated = map.flag(&format!("ComplexConjugate{letter}"), false)?;
        }
        Ok(())
    }

    /// The indices as they appear in a problem type's name, such as `Cijk_Ailk_Bljk`.
    pub fn letters(&self) -> String {
        let letter = |index: usize| char::from(b'i' + index as u8);
        let [a, b] =
            self.factors.each_ref().map(|Factor { indices, mirrored, is_conjugated, .. }| {
                let shown = |index: &usize| {
                    if mirrored.contains(index) {
                        letter(*index).to_ascii_uppercase()
                    } else {
                        letter(*index)
                    }
                };
                String::from_iter(indices.iter().map(shown).chain(is_conjugated.then_some('C')))
            });
        format!("C{}_A{a}_B{b}", String::from_iter((0..self.kept).map(letter)))
    }
}

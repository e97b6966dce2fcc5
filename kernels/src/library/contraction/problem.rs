//! One contraction: its indices, and where each tensor keeps its elements.

use super::format::NumberFormat;
use crate::library::extent::Extent;
use crate::library::gemm::problem::{Gemm, Strides};
use crate::model::argument::Layout;
use crate::model::element::Element;

/// `D = alpha sum(A B) + beta C`. The first `kept` indices are those of C and D, and the sum runs
/// over the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Contraction<S: Extent = usize> {
    /// The extent of each index.
    pub sizes: Vec<S>,
    /// How many indices C and D have.
    pub kept: usize,
    /// A, B, C and D.
    pub tensors: [Tensor<S>; 4],
    /// The real and imaginary parts of the product's factor.
    pub alpha: [S::Real; 2],
    /// The same for C.
    pub beta: [S::Real; 2],
    /// Whether D starts out as C.
    pub in_place: bool,
}

/// An operand of a contraction. Distances count elements of its format.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<S = usize> {
    /// The format of the elements.
    pub format: NumberFormat,
    /// The position of the first element.
    pub offset: S,
    /// The index and the stride of each axis. The first axis is usually the fastest.
    pub axes: Vec<(usize, S)>,
    /// The indices that the tensor reads from their end.
    pub mirrored: Vec<usize>,
    /// The borders of zeros, which are not in memory.
    pub pads: Vec<ZeroPad>,
    /// Whether a complex tensor is read conjugated.
    pub is_conjugated: bool,
}

/// A border of zeros around the span that two indices cover together, as an image's position and a
/// filter's do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZeroPad {
    /// The index that D has too.
    pub free: usize,
    /// The index that is summed over.
    pub bound: usize,
    /// The elements of memory that the border stands for at the start.
    pub start: usize,
    /// And at the end.
    pub end: usize,
}

impl<S: Extent> Tensor<S> {
    /// A tensor that is read as it lies.
    pub fn new(format: NumberFormat, offset: S, axes: Vec<(usize, S)>) -> Self {
        Self { format, offset, axes, mirrored: Vec::new(), pads: Vec::new(), is_conjugated: false }
    }

    /// How far one step of an index moves, which is 0 if the tensor lacks the index.
    pub fn stride(&self, index: usize) -> S {
        self.axes.iter().find(|(axis, _)| *axis == index).map_or(0.into(), |(_, stride)| *stride)
    }

    /// A pad's two indices reach memory while their distance is at least its start, and below this.
    pub(super) fn limit(&self, pad: &ZeroPad, sizes: &[S]) -> S {
        let less = |number: S, by: usize| number.max(by.into()) - by.into();
        let last = less(sizes[pad.bound], 1).times(self.stride(pad.bound));
        less(sizes[pad.free].times(self.stride(pad.free)) + last, pad.end)
    }
}

impl Tensor {
    /// Where the elements lie, slowest axis first.
    pub fn layout(&self, sizes: &[usize]) -> Layout {
        Layout {
            offset: self.offset,
            axes: self.axes.iter().rev().map(|&(index, stride)| (sizes[index], stride)).collect(),
        }
    }
}

impl<S: Extent> Contraction<S> {
    /// A batch of matrix products, whose A, B and results have these formats.
    pub fn of_gemm(gemm: &Gemm<S>, [a, b, result]: [NumberFormat; 3]) -> Self {
        let matrix = |format, at: Strides<S>, [rows, columns]: [usize; 2]| {
            Tensor::new(
                format,
                at.offset,
                vec![(rows, at.element), (columns, at.leading), (2, at.batch)],
            )
        };
        Self {
            sizes: vec![gemm.m, gemm.n, gemm.batch, gemm.k],
            kept: 3,
            tensors: [
                matrix(a, gemm.a, if gemm.transpose_a { [3, 0] } else { [0, 3] }),
                matrix(b, gemm.b, if gemm.transpose_b { [1, 3] } else { [3, 1] }),
                matrix(result, gemm.c, [0, 1]),
                matrix(result, gemm.d, [0, 1]),
            ],
            alpha: [gemm.alpha, 0.0.into()],
            beta: [gemm.beta, 0.0.into()],
            in_place: gemm.in_place,
        }
    }

    /// The indices of the rows, the columns, the batch and the sum of the matrix product that this
    /// comes to. An index counts for a factor only if it changes what is read of it.
    pub(super) fn groups(&self) -> [Vec<usize>; 4] {
        let mut groups = <[Vec<usize>; 4]>::default();
        for index in 0..self.sizes.len() {
            let group = match [0, 1].map(|factor| self.tensors[factor].stride(index).exceeds(0)) {
                _ if index >= self.kept => 3,
                [true, true] => 2,
                [false, true] => 1,
                _ => 0,
            };
            groups[group].push(index);
        }
        // Gathering is fastest if the sum runs along the first factor's memory.
        groups[3].sort_by_key(|&index| self.tensors[0].stride(index));
        groups
    }

    /// The number of combinations of some indices.
    pub fn extent(&self, indices: impl IntoIterator<Item = usize>) -> S {
        indices.into_iter().fold(1.into(), |all: S, index| all.times(self.sizes[index]))
    }

    /// The product of real matrices that does the multiplying. A complex A is laid out as
    /// `[Re, Im]`, and B as `[[Re, Im], [-Im, Re]]`, so that the product is `[Re, Im]`.
    pub fn real_product(&self) -> Gemm<S> {
        /// The most products of bytes whose sum a float holds exactly.
        const EXACT_TERMS: usize = 1024;
        let (groups, format) = (self.groups(), self.tensors[0].format);
        let [m, n, batch, k] = groups.clone().map(|group| self.extent(group));
        let k = k.times(format.lanes());
        let input = match format.element() {
            Element::F64 => Element::F64,
            Element::I8 if k.exceeds(EXACT_TERMS) => Element::F64,
            Element::F32 | Element::BF16 => Element::F32,
            _ => Element::F16,
        };
        let [a_along_k, b_along_k] = [0, 1].map(|factor| {
            let steps = self.tensors[factor]
                .axes
                .iter()
                .filter(|(index, stride)| stride.exceeds(0) && self.sizes[*index].exceeds(1));
            steps
                .reduce(|least, next| if next.1 < least.1 { next } else { least })
                .is_some_and(|(index, _)| groups[3].contains(index))
        });
        let n = n.times(1 + usize::from(format.is_complex()));
        let output = if input == Element::F64 { input } else { Element::F32 };
        let alpha = f64::from(self.alpha != [0.0.into(); 2]).into();
        Gemm { output, batch, alpha, ..Gemm::new(input, m, n, k, a_along_k, !b_along_k) }
    }

    /// The name of the buffer that holds C, and C.
    pub(super) fn addend(&self) -> (&'static str, &Tensor<S>) {
        if self.in_place { ("d", &self.tensors[3]) } else { ("c", &self.tensors[2]) }
    }
}

//! A problem's matrices as the CUDA kernel sees them: as lines of neighbours in memory.

use crate::library::extent::Extent;
use crate::library::gemm::problem::{Gemm, Strides};
use crate::model::device::Device;
use crate::model::element::Element;

/// The bytes of one line in shared memory, which is a slab's depth.
pub(super) const LINE_BYTES: usize = 128;

/// A batch of matrices in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Matrix<S = usize> {
    pub name: &'static str,
    pub element: Element,
    /// The elements in a line, the lines in a matrix, and the matrices that differ.
    pub length: S,
    pub lines: S,
    pub batch: S,
    pub at: Strides<S>,
}

impl<S: Extent> Matrix<S> {
    fn new(
        gemm: &Gemm<S>,
        name: &'static str,
        element: Element,
        (length, lines): (S, S),
        at: Strides<S>,
    ) -> Self {
        let batch = if at.batch.is(0) { 1.into() } else { gemm.batch };
        Self {
            name,
            element,
            length,
            lines,
            batch,
            at: Strides { batch: if batch.exceeds(1) { at.batch } else { 0.into() }, ..at },
        }
    }

    /// Whether every line starts on a multiple of 16 bytes, as bulk copies need.
    pub fn is_aligned(&self) -> bool {
        let leading = if self.lines.exceeds(1) { self.at.leading } else { 0.into() };
        [self.at.offset, leading, self.at.batch]
            .iter()
            .all(|start| start.divides_by(16 / self.element.size()))
    }

    /// The same matrices in another buffer, with aligned lines.
    pub fn aligned_copy(&self, name: &'static str, is_turned: bool) -> Self {
        let (length, lines) =
            if is_turned { (self.lines, self.length) } else { (self.length, self.lines) };
        let mut at = Strides::dense(length.rounded_up(16 / self.element.size()), lines);
        at.batch = at.batch.times(usize::from(self.batch.exceeds(1)));
        Self { name, length, lines, at, ..*self }
    }

    pub fn is_empty(&self) -> bool {
        [self.length, self.lines, self.batch].iter().any(|extent| extent.is(0))
    }
}

impl Matrix {
    pub fn bytes(&self) -> f64 {
        [self.length, self.lines, self.batch, self.element.size()]
            .map(|extent| extent as f64)
            .iter()
            .product()
    }
}

/// The facts about a problem and a device that decide which variants are valid.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a, S: Extent = usize> {
    pub gemm: &'a Gemm<S>,
    pub device: &'a Device,
    /// The problem's factors that are the kernel's A and B, as 0 for A and 1 for B.
    pub order: [usize; 2],
    /// The kernel's M and N.
    pub sides: [S; 2],
    /// A and B as they are given, and whether the lines of each run along K.
    pub factors: [Matrix<S>; 2],
    given_along_k: [bool; 2],
    pub c: Matrix<S>,
    pub d: Matrix<S>,
    /// The elements in a line of a slab.
    pub depth: usize,
    pub is_hopper: bool,
    pub uses_wgmma: bool,
}

impl<'a, S: Extent> Operands<'a, S> {
    pub fn new(gemm: &'a Gemm<S>, device: &'a Device) -> Self {
        let (&Gemm { input, output, m, n, .. }, k) = (gemm, gemm.terms());
        // A dense vector is one line along K, however it is declared. As K lines of one element
        // each, it could not be read by bulk copies.
        let given_along_k = [
            gemm.transpose_a || (m.is(1) && gemm.a.leading.is(1)),
            !gemm.transpose_b || (n.is(1) && gemm.b.leading.is(1)),
        ];
        let shape = |side, along_k| if along_k { (k, side) } else { (side, k) };
        let ((addend, at), is_hopper) = (gemm.addend(), device.compute_capability == 90);
        Self {
            gemm,
            device,
            order: [0, 1],
            sides: [m, n],
            factors: [
                Matrix::new(gemm, "a", input, shape(m, given_along_k[0]), gemm.a),
                Matrix::new(gemm, "b", input, shape(n, given_along_k[1]), gemm.b),
            ],
            given_along_k,
            c: Matrix::new(gemm, addend, output, (m, n), at),
            d: Matrix::new(gemm, "d", output, (m, n), gemm.d),
            depth: LINE_BYTES / input.size(),
            is_hopper,
            uses_wgmma: is_hopper && input.size() <= 2,
        }
    }

    /// Whether the kernel can transpose its results, as the swapped product needs.
    pub fn can_swap(&self) -> bool {
        self.uses_wgmma && self.gemm.output.size() == 2
    }

    /// With `swap`, the transposed product, in which A and B change places, and so do M and N. The
    /// kernel transposes its results back.
    pub fn swapped_if(mut self, swap: bool) -> Self {
        if swap {
            self.order.reverse();
            self.sides.reverse();
            self.factors.reverse();
            self.given_along_k.reverse();
        }
        self
    }

    /// The slabs that cover K.
    pub fn slabs(&self) -> S {
        self.gemm.terms().cdiv(self.depth)
    }

    /// Whether a factor is transposed first, since tensor cores read 8-bit numbers only along K.
    pub fn must_turn(&self, factor: usize) -> bool {
        self.gemm.input.size() == 1 && !self.given_along_k[factor]
    }

    /// Whether a factor's lines run along K by the time that the main kernel reads it.
    pub fn along_k(&self, factor: usize) -> bool {
        self.given_along_k[factor] || self.must_turn(factor)
    }
}

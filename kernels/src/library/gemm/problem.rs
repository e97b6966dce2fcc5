//! One GEMM problem: its types, sizes and strides.

use serde::{Deserialize, Serialize};

use crate::library::extent::Extent;
use crate::model::element::Element;

/// A batch of matrix products. `op(A)` is `m` by `k`, `op(B)` is `k` by `n`, and C and D are `m` by `n`.
///
/// The operands are `a`, `b`, `c` and `d`, each with the axes batch, column and row as stored.
/// With `beta` 0, C is never read; with `alpha` 0, neither are A and B.
///
/// The compiled program depends on the types and the transposes, but not on the sizes. Its tuning
/// parameters are listed with their defaults at the top of `gemm.cl`.
#[derive(Clone, Debug, PartialEq)]
pub struct Gemm<S: Extent = usize> {
    /// The type of A and B: `f16`, `bf16`, `f32` or `f64`. Floats of 16 bits are summed in `f32`.
    /// In CUDA it may also be `i8`, for an output of `i32`, or a float of 8 bits.
    pub input: Element,
    /// The type of C and D: the same, or `f32` for an input of 16 bits. Floats of 8 bits give
    /// `f16`, `bf16` or `f32`.
    pub output: Element,
    /// The rows of D.
    pub m: S,
    /// The columns of D.
    pub n: S,
    /// The number of terms in each sum.
    pub k: S,
    /// The number of products.
    pub batch: S,
    /// Whether A is stored as `k` by `m`.
    pub transpose_a: bool,
    /// Whether B is stored as `n` by `k`.
    pub transpose_b: bool,
    /// The factor of the product.
    pub alpha: S::Real,
    /// The factor of C.
    pub beta: S::Real,
    /// Where A lies.
    pub a: Strides<S>,
    /// Where B lies.
    pub b: Strides<S>,
    /// Where C lies, unless `in_place`.
    pub c: Strides<S>,
    /// Where D lies.
    pub d: Strides<S>,
    /// Whether D starts out as C. There is then no operand `c`.
    pub in_place: bool,
    /// The scale factors of A and B, in the operands `scale_a` and `scale_b`. Only CUDA has them.
    pub scaling: [ScaleFactors; 2],
    /// Whether floats of 8 bits are summed in the tensor cores alone, which keep about 14 bits.
    pub fast_sums: bool,
}

/// The numbers of type `f32` by which an input is multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScaleFactors {
    /// The input is taken as it is.
    None,
    /// One for the whole batch.
    Tensor,
    /// One for each row of `op(A)`, or each column of `op(B)`, in each product.
    Vector,
}

/// The operands that hold the scale factors of A and B.
pub(super) const SCALES: [&str; 2] = ["scale_a", "scale_b"];

/// Where a batch of column-major matrices lies in its buffer, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strides<S = usize> {
    /// The position of the first element.
    pub offset: S,
    /// The distance from one row to the next.
    pub element: S,
    /// The distance from one column to the next: the leading dimension.
    pub leading: S,
    /// The distance from one matrix to the next. With 0, all products share one matrix.
    pub batch: S,
}

impl<S: Extent> Strides<S> {
    /// Matrices of this shape, without gaps.
    pub fn dense(rows: S, columns: S) -> Self {
        Self { offset: 0.into(), element: 1.into(), leading: rows, batch: rows.times(columns) }
    }

    pub(super) fn transposed_if(self, transpose: bool) -> Self {
        if transpose { Self { element: self.leading, leading: self.element, ..self } } else { self }
    }
}

impl Strides {
    pub(super) fn position(self, matrix: usize, row: usize, column: usize) -> usize {
        self.offset + matrix * self.batch + row * self.element + column * self.leading
    }
}

impl<S: Extent> Gemm<S> {
    /// One product of dense matrices, with `alpha` 1 and `beta` 0.
    pub fn new(element: Element, m: S, n: S, k: S, transpose_a: bool, transpose_b: bool) -> Self {
        Self {
            input: element,
            output: element,
            m,
            n,
            k,
            batch: 1.into(),
            transpose_a,
            transpose_b,
            alpha: 1.0.into(),
            beta: 0.0.into(),
            a: if transpose_a { Strides::dense(k, m) } else { Strides::dense(m, k) },
            b: if transpose_b { Strides::dense(n, k) } else { Strides::dense(k, n) },
            c: Strides::dense(m, n),
            d: Strides::dense(m, n),
            in_place: false,
            scaling: [ScaleFactors::None; 2],
            fast_sums: false,
        }
    }

    /// The type of the sums.
    pub(super) fn real(&self) -> Element {
        match self.input {
            Element::F64 => Element::F64,
            Element::I8 => Element::I32,
            _ => Element::F32,
        }
    }

    /// Whether A and B hold floats of 16 bits.
    pub(super) fn is_narrow(&self) -> bool {
        matches!(self.input, Element::F16 | Element::BF16)
    }

    /// Whether A and B hold floats of 8 bits.
    pub fn has_small_floats(&self) -> bool {
        matches!(self.input, Element::F8E4M3 | Element::F8E5M2)
    }

    /// Whether the tensor cores sum only one short part of K at a time.
    pub(super) fn sums_in_parts(&self) -> bool {
        self.has_small_floats() && !self.fast_sums
    }

    /// The factors that have scale factors, as 0 for A and 1 for B.
    pub(super) fn scaled_factors(&self) -> impl Iterator<Item = usize> {
        (0..2).filter(|&factor| self.scaling[factor] != ScaleFactors::None)
    }

    /// The number of terms that the kernel sums, which is 0 if `alpha` is.
    pub(super) fn terms(&self) -> S {
        if self.alpha == 0.0.into() { 0.into() } else { self.k }
    }

    /// The strides of A as an `m` by `k` matrix, and of B as an `n` by `k` matrix. In that form the
    /// kernel can treat both alike.
    pub(crate) fn factors(&self) -> [Strides<S>; 2] {
        [self.a.transposed_if(self.transpose_a), self.b.transposed_if(!self.transpose_b)]
    }

    /// The name of the buffer that holds C, and C's strides in it.
    pub(super) fn addend(&self) -> (&'static str, Strides<S>) {
        if self.in_place { ("d", self.d) } else { ("c", self.c) }
    }
}

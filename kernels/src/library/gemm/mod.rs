//! Matrix multiplication: `D = alpha op(A) op(B) + beta C`, column-major as in BLAS.

mod plan;
mod reference;
mod space;
mod starts;
#[cfg(test)]
mod tests;
mod variant;

use super::{Operand, Operation, Params, Plan, Tuning};
use crate::{Access, Device, Element, Layout, Tolerance};
use variant::Variant;

/// A batch of matrix products. `op(A)` is `m` by `k`, `op(B)` is `k` by `n`, and C and D are `m` by `n`.
///
/// The operands are `a`, `b`, `c` and `d`, each with the axes batch, column and row as stored.
/// With `beta` 0, C is never read; with `alpha` 0, neither are A and B.
///
/// Only the types and the transposes reach the program. The parameters that shape it are listed
/// with their defaults at the top of `gemm.cl`.
#[derive(Clone, Debug, PartialEq)]
pub struct Gemm {
    /// The type of A and B: `f16`, `f32` or `f64`. Halves are summed in `f32`.
    pub input: Element,
    /// The type of C and D: the same, or `f32` for `f16` input.
    pub output: Element,
    /// The rows of D.
    pub m: usize,
    /// The columns of D.
    pub n: usize,
    /// The terms in each sum.
    pub k: usize,
    /// The number of products.
    pub batch: usize,
    /// Whether A is stored as `k` by `m`.
    pub transpose_a: bool,
    /// Whether B is stored as `n` by `k`.
    pub transpose_b: bool,
    /// The factor of the product.
    pub alpha: f64,
    /// The factor of C.
    pub beta: f64,
    /// Where A lies.
    pub a: Strides,
    /// Where B lies.
    pub b: Strides,
    /// Where C lies, unless `in_place`.
    pub c: Strides,
    /// Where D lies.
    pub d: Strides,
    /// Whether D starts out as C. There is then no operand `c`.
    pub in_place: bool,
}

/// Where a batch of column-major matrices lies in its buffer, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strides {
    /// The position of the first element.
    pub offset: usize,
    /// From one row to the next.
    pub element: usize,
    /// From one column to the next: the leading dimension.
    pub leading: usize,
    /// From one matrix to the next. With 0, all products share one matrix.
    pub batch: usize,
}

impl Strides {
    /// Matrices of this shape, without gaps.
    pub fn dense(rows: usize, columns: usize) -> Self {
        Self { offset: 0, element: 1, leading: rows, batch: rows.saturating_mul(columns) }
    }

    fn transposed_if(self, transpose: bool) -> Self {
        if transpose { Self { element: self.leading, leading: self.element, ..self } } else { self }
    }

    fn position(self, matrix: usize, row: usize, column: usize) -> usize {
        self.offset + matrix * self.batch + row * self.element + column * self.leading
    }
}

impl Gemm {
    /// One product of dense matrices, with `alpha` 1 and `beta` 0.
    pub fn new(
        element: Element,
        m: usize,
        n: usize,
        k: usize,
        transpose_a: bool,
        transpose_b: bool,
    ) -> Self {
        Self {
            input: element,
            output: element,
            m,
            n,
            k,
            batch: 1,
            transpose_a,
            transpose_b,
            alpha: 1.0,
            beta: 0.0,
            a: if transpose_a { Strides::dense(k, m) } else { Strides::dense(m, k) },
            b: if transpose_b { Strides::dense(n, k) } else { Strides::dense(k, n) },
            c: Strides::dense(m, n),
            d: Strides::dense(m, n),
            in_place: false,
        }
    }

    /// The bytes of local memory that a variant needs; 0 if a parameter is unknown or out of range.
    pub fn local_memory(&self, params: &Params) -> u64 {
        Variant::resolve(params).map_or(0, |variant| variant.local_memory(self))
    }

    /// The type of the sums.
    fn real(&self) -> Element {
        if self.input == Element::F64 { Element::F64 } else { Element::F32 }
    }

    /// The terms that are really summed.
    fn terms(&self) -> usize {
        if self.alpha == 0.0 { 0 } else { self.k }
    }

    /// A as `m` by `k`, and B as `n` by `k`: the kernel treats both alike.
    fn factors(&self) -> [Strides; 2] {
        [self.a.transposed_if(self.transpose_a), self.b.transposed_if(!self.transpose_b)]
    }

    /// The buffer that holds C, and where.
    fn addend(&self) -> (&'static str, Strides) {
        if self.in_place { ("d", self.d) } else { ("c", self.c) }
    }
}

impl Operation for Gemm {
    fn describe(&self) -> String {
        let Self { input, output, m, n, k, batch, alpha, beta, .. } = *self;
        let letter = |transpose| if transpose { 'T' } else { 'N' };
        let (a, b) = (letter(self.transpose_a), letter(self.transpose_b));
        let mut words = format!(
            "gemm {input} to {output}, {a}{b}, m {m}, n {n}, k {k}, batch {batch}, \
             alpha {alpha:?}, beta {beta:?}"
        );
        for Operand { name, layout, .. } in self.operands() {
            if !layout.is_dense() {
                let strides: Vec<_> = layout.axes.iter().map(|&(_, stride)| stride).collect();
                words += &format!(", {name} at {} with strides {strides:?}", layout.offset);
            }
        }
        words + if self.in_place { ", in place" } else { "" }
    }

    fn operands(&self) -> Vec<Operand> {
        let Self { input, output, m, n, k, .. } = *self;
        let operand = |name, element, at: Strides, (rows, columns), access| {
            let axes = vec![(self.batch, at.batch), (columns, at.leading), (rows, at.element)];
            Operand { name, element, layout: Layout { offset: at.offset, axes }, access }
        };
        let mut operands = vec![
            operand("a", input, self.a, if self.transpose_a { (k, m) } else { (m, k) }, Access::In),
            operand("b", input, self.b, if self.transpose_b { (n, k) } else { (k, n) }, Access::In),
        ];
        if self.in_place {
            operands.push(operand("d", output, self.d, (m, n), Access::InOut));
        } else {
            operands.push(operand("c", output, self.c, (m, n), Access::In));
            operands.push(operand("d", output, self.d, (m, n), Access::Out));
        }
        operands
    }

    fn tuning(&self, device: &Device) -> Tuning {
        space::tuning(self, device)
    }

    fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        plan::plan(self, device, &Variant::choose(self, device, params)?)
    }

    fn reference(&self, inputs: &[&[u8]], step: usize) -> (Element, Vec<u8>) {
        (Element::F64, Element::F64.encode(reference::product(self, inputs, step)))
    }

    fn tolerance(&self, magnitudes: &[f64]) -> Tolerance {
        reference::tolerance(self, magnitudes)
    }

    fn rate(&self) -> (&'static str, f64) {
        let products = [self.m, self.n, self.k, self.batch].map(|extent| extent as f64);
        ("GFLOP/s", 2e-9 * products.iter().product::<f64>())
    }
}

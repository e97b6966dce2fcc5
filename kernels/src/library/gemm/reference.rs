//! Computes GEMM on the host in `f64`, and says how far a correct kernel's answer may lie from
//! that.

use std::thread;

use half::{bf16, f16};

use super::problem::{Gemm, ScaleFactors, Strides};
use crate::model::element::Element;
use crate::model::tolerance::Tolerance;

/// The number of multiply-adds that is worth a thread of its own.
const THREAD_WORK: usize = 1 << 26;
/// If at most one element in this many is checked, separate dot products cost less than the whole
/// product.
const SPARSE_STEP: usize = 64;
/// The tensor cores cut each product of 8-bit floats off at this share of the sum that it joins.
const ROUGH_UNIT: f64 = 1.0 / 8192.0;
/// The terms that they sum at a time, without `fast_sums`.
const ROUGH_TERMS: f64 = 128.0;

/// The inputs are A, B, the scale factors that there are, and C.
const FIRST_SCALES: usize = 2;

fn position_of_c(gemm: &Gemm) -> usize {
    FIRST_SCALES + gemm.scaled_factors().count()
}

/// Every `step`-th element of D, counting rows fastest, then columns, then the batch.
pub(crate) fn product(gemm: &Gemm, inputs: &[&[u8]], step: usize) -> Vec<f64> {
    let Gemm { m, n, batch, .. } = *gemm;
    let step = step.max(1);
    let place = |index: usize| (index / (m * n), index % m, index / m % n);
    let places = (0..m * n * batch).step_by(step).map(place);
    let mut sums: Vec<f64> = if step < SPARSE_STEP {
        (0..batch).flat_map(|matrix| all_sums(gemm, inputs, matrix)).step_by(step).collect()
    } else {
        places.clone().map(|place| one_sum(gemm, inputs, place)).collect()
    };
    let ((_, c), c_input) = (gemm.addend(), position_of_c(gemm));
    for (sum, (matrix, row, column)) in sums.iter_mut().zip(places) {
        *sum *= gemm.alpha;
        for (factor, scales) in gemm.scaled_factors().zip(&inputs[FIRST_SCALES..]) {
            let is_vector = gemm.scaling[factor] == ScaleFactors::Vector;
            let index = if is_vector { [matrix * m + row, matrix * n + column][factor] } else { 0 };
            *sum *= Element::F32.get(scales, index);
        }
        if gemm.beta != 0.0 {
            *sum += gemm.beta * gemm.output.get(inputs[c_input], c.position(matrix, row, column));
        }
        if gemm.output == Element::F16 && f16::from_f64(*sum).is_infinite() {
            *sum *= f64::INFINITY;
        }
        if gemm.output == Element::I32 {
            *sum = (*sum as i64 as i32).into();
        }
    }
    sums
}

fn one_sum(gemm: &Gemm, inputs: &[&[u8]], (matrix, row, column): (usize, usize, usize)) -> f64 {
    let [a, b] = gemm.factors();
    let term = |k| {
        gemm.input.get(inputs[0], a.position(matrix, row, k))
            * gemm.input.get(inputs[1], b.position(matrix, column, k))
    };
    (0..gemm.terms()).map(term).sum()
}

/// `op(A) op(B)` for one matrix of the batch, column-major.
fn all_sums(gemm: &Gemm, inputs: &[&[u8]], matrix: usize) -> Vec<f64> {
    let (m, n, k) = (gemm.m, gemm.n, gemm.terms());
    let mut sums = vec![0.0; m * n];
    if sums.is_empty() || k == 0 {
        return sums;
    }
    let [a, b] = gemm.factors();
    let a = &Dense::gather(gemm.input, inputs[0], a, matrix, m, k);
    let b = &Dense::gather(gemm.input, inputs[1], b, matrix, n, k);
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let width = n.div_ceil(((m * n).saturating_mul(k) / THREAD_WORK).clamp(1, cores));
    thread::scope(|scope| {
        let (first, rest) = sums.split_at_mut(m * width);
        for (index, sums) in rest.chunks_mut(m * width).enumerate() {
            scope.spawn(move || multiply(a, b, (index + 1) * width, sums));
        }
        multiply(a, b, 0, first);
    });
    sums
}

/// A factor of the product as a `rows` by `k` matrix without gaps. It keeps the storage order of
/// its source.
struct Dense {
    values: Vec<f64>,
    rows: usize,
    k: usize,
    at: Strides,
}

impl Dense {
    fn gather(
        of: Element,
        bytes: &[u8],
        at: Strides,
        matrix: usize,
        rows: usize,
        k: usize,
    ) -> Self {
        let by_k = at.leading < at.element;
        let (from, run, lines) =
            if by_k { (at.transposed_if(true), k, rows) } else { (at, rows, k) };
        let mut values = Vec::with_capacity(rows * k);
        for line in 0..lines {
            values.extend((0..run).map(|index| of.get(bytes, from.position(matrix, index, line))));
        }
        Self { values, rows, k, at: Strides::dense(run, lines).transposed_if(by_k) }
    }
}

/// Fills `sums` with the columns of the product from `first` on.
#[expect(unsafe_code, reason = "matrixmultiply takes raw pointers")]
fn multiply(a: &Dense, b: &Dense, first: usize, sums: &mut [f64]) {
    let columns = sums.len() / a.rows;
    assert!(a.k == b.k && first + columns <= b.rows);
    let strides = |of: &Dense| (of.at.element as isize, of.at.leading as isize);
    let ((a_row, a_k), (b_row, b_k)) = (strides(a), strides(b));
    let (m, from_a, from_b) = (a.rows, a.values.as_ptr(), &b.values[first * b.at.element..]);
    let (from_b, to) = (from_b.as_ptr(), sums.as_mut_ptr());
    // SAFETY: a `Dense` holds all `rows` by `k` values at its strides, the assertion keeps the
    // columns within B, and `sums` is borrowed exclusively and holds `m` by `columns` values.
    unsafe {
        matrixmultiply::dgemm(
            m, a.k, columns, 1.0, from_a, a_row, a_k, from_b, b_k, b_row, 0.0, to, 1, m as isize,
        );
    }
}

/// The rounding error of a sum grows with its partial sums. If the terms have one sign, the partial
/// sums are as large as the result, and `rtol` covers the error. If the signs are mixed, the result
/// may be near zero, and `atol` covers it. `atol` stays far below the size of one term, so that a
/// dropped term is caught.
pub(crate) fn tolerance(gemm: &Gemm, magnitudes: &[f64]) -> Tolerance {
    if !gemm.output.is_float() {
        return Tolerance::default_for(gemm.output);
    }
    let magnitude = |input: usize| magnitudes.get(input).copied().unwrap_or(0.0);
    // In `f64` the reference errs as much as the kernel does.
    let unit = match gemm.real() {
        Element::F64 => f64::EPSILON,
        _ => f64::from(f32::EPSILON) / 2.0,
    };
    let k = gemm.terms() as f64;
    let term = gemm.alpha.abs() * (0..position_of_c(gemm)).map(magnitude).product::<f64>();
    let addend =
        if gemm.beta == 0.0 { 0.0 } else { gemm.beta.abs() * magnitude(position_of_c(gemm)) };
    let one_sign = unit * (k / 2.0 + 4.0);
    let random_signs = 4.0 * unit * k;
    let runs_of_signs = (unit * k * k.sqrt() / 4.0).min(1.0 / 64.0);
    let rough_unit = if gemm.has_small_floats() { ROUGH_UNIT } else { 0.0 };
    let rough_terms = if gemm.fast_sums { k } else { k.min(ROUGH_TERMS) };
    let rough_one_sign = (rough_unit * (rough_terms / 2.0 + 4.0)).min(0.25);
    let rough_random_signs = 2.0 * rough_unit * (rough_terms * k).sqrt();
    let (last_place, least) = match gemm.output {
        Element::F16 => (f16::EPSILON.to_f64(), f16::MIN_POSITIVE_SUBNORMAL.to_f64()),
        Element::BF16 => (bf16::EPSILON.to_f64(), f32::MIN_POSITIVE.into()),
        Element::F32 => (0.0, f32::MIN_POSITIVE.into()),
        _ => (0.0, f64::MIN_POSITIVE),
    };
    Tolerance::Close {
        atol: term * (random_signs.max(runs_of_signs) + rough_random_signs)
            + addend * one_sign
            + least,
        rtol: one_sign + rough_one_sign + last_place,
    }
}

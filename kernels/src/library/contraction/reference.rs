//! Computes a contraction on the host in `f64`, from its definition.

use super::format::NumberFormat;
use super::problem::{Contraction, Tensor};
use crate::library::gemm::problem::Gemm;
use crate::library::gemm::reference::product;
use crate::model::element::Element;

/// If at most one number in this many is checked, separate sums cost less than the whole product.
const SPARSE_STEP: usize = 64;

/// An element's numbers, and zeros after them.
type Lanes = [f64; 4];

/// Every `step`-th number of D, whose first index counts fastest.
pub(super) fn numbers(problem: &Contraction, inputs: &[&[u8]], step: usize) -> Vec<f64> {
    let ((_, c), result) = (problem.addend(), problem.tensors[3].format);
    let (kept, lanes) = (Vec::from_iter(0..problem.kept), result.lanes());
    let has_sums = problem.alpha != [0.0; 2];
    let (all, groups) =
        ((has_sums && step < SPARSE_STEP).then(|| all_sums(problem, inputs)), problem.groups());
    let mut at = vec![0; problem.sizes.len()];
    let number = |position: usize| {
        set(problem, &mut at, &kept, position / lanes);
        let sum = match &all {
            Some(all) => {
                all[groups[..3]
                    .iter()
                    .flatten()
                    .rev()
                    .fold(0, |place, &index| place * problem.sizes[index] + at[index])]
            }
            None if has_sums => one_sum(problem, inputs, &mut at),
            None => [0.0; 2],
        };
        let mut value = times(result, problem.alpha, sum)[position % lanes];
        if problem.beta != [0.0; 2] {
            let [real, imaginary, ..] = element(problem, c, inputs[2], &at);
            value += times(result, problem.beta, [real, imaginary])[position % lanes];
        }
        let overflows = result == NumberFormat::F16 && half::f16::from_f64(value).is_infinite();
        if overflows { value * f64::INFINITY } else { value }
    };
    (0..problem.extent(kept.clone()) * lanes).step_by(step.max(1)).map(number).collect()
}

/// Sets some indices to their combination with this number. The first index counts fastest.
fn set(problem: &Contraction, at: &mut [usize], indices: &[usize], mut number: usize) {
    for &index in indices {
        (at[index], number) = (number % problem.sizes[index], number / problem.sizes[index]);
    }
}

fn times(format: NumberFormat, [a, b]: [f64; 2], [c, d]: [f64; 2]) -> [f64; 2] {
    if format.is_complex() { [a * c - b * d, a * d + b * c] } else { [a * c, 0.0] }
}

fn element(problem: &Contraction, tensor: &Tensor, bytes: &[u8], at: &[usize]) -> Lanes {
    let distance = |index: usize| {
        let is_mirrored = tensor.mirrored.contains(&index);
        tensor.stride(index)
            * if is_mirrored { problem.sizes[index] - 1 - at[index] } else { at[index] }
    };
    let mut position =
        Some(tensor.offset + tensor.axes.iter().map(|(index, _)| distance(*index)).sum::<usize>());
    for pad in &tensor.pads {
        let is_inside = (pad.start..tensor.limit(pad, &problem.sizes))
            .contains(&(distance(pad.free) + distance(pad.bound)));
        position =
            position.filter(|_| is_inside).and_then(|position| position.checked_sub(pad.start));
    }
    let (mut numbers, lanes) = (Lanes::default(), tensor.format.lanes());
    if let Some(position) = position {
        (0..lanes)
            .for_each(|lane| numbers[lane] = tensor.format.get(bytes, position * lanes + lane));
    }
    if tensor.is_conjugated && tensor.format.is_complex() {
        numbers[1] = -numbers[1];
    }
    numbers
}

/// The sum for the element of D that `at` names.
fn one_sum(problem: &Contraction, inputs: &[&[u8]], at: &mut [usize]) -> [f64; 2] {
    let (bound, format) =
        (Vec::from_iter(problem.kept..problem.sizes.len()), problem.tensors[0].format);
    (0..problem.extent(bound.clone())).fold([0.0; 2], |sum, number| {
        set(problem, at, &bound, number);
        let [a, b] =
            [0, 1].map(|factor| element(problem, &problem.tensors[factor], inputs[factor], at));
        let term = match format.is_complex() {
            true => times(format, [a[0], a[1]], [b[0], b[1]]),
            false => [a.iter().zip(b).map(|(a, b)| a * b).sum(), 0.0],
        };
        [sum[0] + term[0], sum[1] + term[1]]
    })
}

/// Every sum, counting rows fastest, then columns, then the batch.
fn all_sums(problem: &Contraction, inputs: &[&[u8]]) -> Vec<[f64; 2]> {
    let (groups, format) = (problem.groups(), problem.tensors[0].format);
    let [m, n, batch, k] = groups.clone().map(|group| problem.extent(group));
    // Each lane of each factor becomes a batch of matrices.
    let [a, b] = [0, 1].map(|factor| {
        let indices = [&groups[factor][..], &groups[3], &groups[2]].concat();
        let (mut lanes, mut at) = (vec![Vec::new(); format.lanes()], vec![0; problem.sizes.len()]);
        for number in 0..problem.extent(indices.clone()) {
            set(problem, &mut at, &indices, number);
            let numbers = element(problem, &problem.tensors[factor], inputs[factor], &at);
            lanes
                .iter_mut()
                .zip(numbers)
                .for_each(|(lane, value)| lane.extend(value.to_le_bytes()));
        }
        lanes
    });
    // Each term is a lane of A, a lane of B, the part of the sum that they add to, and a sign.
    let terms = match format.is_complex() {
        true => vec![(0, 0, 0, 1.0), (1, 1, 0, -1.0), (0, 1, 1, 1.0), (1, 0, 1, 1.0)],
        false => (0..format.lanes()).map(|lane| (lane, lane, 0, 1.0)).collect(),
    };
    let (gemm, mut sums) = (
        Gemm { batch, ..Gemm::new(Element::F64, m, n, k, false, true) },
        vec![[0.0; 2]; m * n * batch],
    );
    for (of_a, of_b, part, sign) in terms {
        let products = product(&gemm, &[&a[of_a], &b[of_b]], 1);
        sums.iter_mut().zip(products).for_each(|(sum, term)| sum[part] += sign * term);
    }
    sums
}

//! The host's reference, on examples that were worked out by hand.

use super::format::NumberFormat::{self, BF8, Complex64, F8, F32};
use super::problem::{Contraction, Tensor, ZeroPad};
use super::reference::numbers;
use crate::library::gemm::problem::Gemm;
use crate::model::element::Element;

/// Both ways of computing must give the answer: the whole product, and one sum at a time.
#[track_caller]
fn gives(problem: &Contraction, inputs: [&[f64]; 3], answer: &[f64]) {
    let bytes = inputs.map(|values| Element::F32.encode(values.iter().copied()));
    let inputs = bytes.each_ref().map(Vec::as_slice);
    assert_eq!(numbers(problem, &inputs, 1), answer);
    assert_eq!(numbers(problem, &inputs, 64), answer[..1]);
}

#[test]
fn a_zero_pad_and_a_mirror_make_a_convolution() {
    let pads = vec![ZeroPad { free: 0, bound: 2, start: 1, end: 1 }];
    let a = Tensor { pads, ..Tensor::new(F32, 0, vec![(0, 1), (2, 1)]) };
    let [b, d] = [vec![(2, 1), (1, 3)], vec![(0, 1), (1, 4)]].map(|axes| Tensor::new(F32, 0, axes));
    let tensors = [a, b, d.clone(), d];
    let mut problem = Contraction {
        sizes: vec![4, 1, 3],
        kept: 2,
        tensors,
        alpha: [1.0, 0.0],
        beta: [0.0; 2],
        in_place: false,
    };
    let inputs: [&[f64]; 3] = [&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[1.0, 10.0, 100.0], &[]];
    gives(&problem, inputs, &[210.0, 321.0, 432.0, 43.0]);
    problem.tensors[0].mirrored = vec![2];
    gives(&problem, inputs, &[12.0, 123.0, 234.0, 340.0]);
}

#[test]
fn a_factor_may_be_conjugated() {
    let gemm = Gemm { alpha: 2.0, beta: 2.0, ..Gemm::new(Element::F32, 1, 1, 2, true, false) };
    let mut problem = Contraction::of_gemm(&gemm, [Complex64; 3]);
    let inputs: [&[f64]; 3] = [&[1.0, 2.0, 3.0, -1.0], &[2.0, 1.0, 0.0, 1.0], &[1.0, 1.0]];
    gives(&problem, inputs, &[4.0, 18.0]);
    problem.tensors[0].is_conjugated = true;
    gives(&problem, inputs, &[8.0, 2.0]);
}

#[test]
fn small_floats_round_to_even_and_saturate() {
    let rounded = |format: NumberFormat, value| format.get(&format.encode([value]), 0);
    assert_eq!(
        [17.0, 19.0, -1e9, 1e-9, 2f64.powi(-10)].map(|value| rounded(F8, value)),
        [16.0, 20.0, -240.0, 0.0, 2f64.powi(-10)]
    );
    assert_eq!([9.0, 11.0, 1e9].map(|value| rounded(BF8, value)), [8.0, 12.0, 57344.0]);
    for (format, byte) in
        [F8, BF8].into_iter().flat_map(|format| (0..=255).map(move |byte| (format, byte)))
    {
        assert_eq!(format.encode([format.get(&[byte], 0)]), [byte]);
    }
}

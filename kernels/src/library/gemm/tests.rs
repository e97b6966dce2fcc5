//! Plans, references and tolerances of GEMM, without a device.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::problem::{Gemm, ScaleFactors, Strides};
use crate::library::operation::{Operand, Operation, Params};
use crate::library::tests::{params, passes};
use crate::model::argument::{Access, Argument};
use crate::model::device::{Device, DeviceKind};
use crate::model::element::Element;
use crate::model::language::Language;

fn random_inputs(gemm: &Gemm, least: f64) -> Vec<Vec<u8>> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
    let read = gemm.operands().into_iter().filter(|operand| operand.access != Access::Out);
    read.map(|Operand { element, layout, .. }| {
        element.encode((0..layout.span()).map(|_| random.random_range(least..1.0)))
    })
    .collect()
}

fn reference(gemm: &Gemm, inputs: &[Vec<u8>], step: usize) -> Vec<f64> {
    let inputs: Vec<_> = inputs.iter().map(Vec::as_slice).collect();
    let (element, bytes) = gemm.reference(&inputs, step);
    element.decode(&bytes).collect()
}

fn square(size: usize) -> Gemm {
    Gemm::new(Element::F32, size, size, size, false, false)
}

#[test]
fn the_reference_is_column_major() {
    let inputs = [[1., 2., 3., 4.], [5., 6., 7., 8.], [1., 0., 0., 1.]];
    let inputs = inputs.map(|values| Element::F32.encode(values));
    let gemm = Gemm { alpha: 2.0, beta: 100.0, ..square(2) };
    assert_eq!(reference(&gemm, &inputs, 1), [146., 68., 62., 192.]);
    let transposed = Gemm::new(Element::F32, 2, 2, 2, true, false);
    assert_eq!(reference(&transposed, &inputs, 1), [17., 39., 23., 53.]);
}

#[test]
fn a_zero_factor_hides_its_operand() {
    let [one, nan] = [1.0, f64::NAN].map(|value| Element::F32.encode([value]));
    assert_eq!(reference(&square(1), &[one.clone(), one.clone(), nan.clone()], 1), [1.0]);
    let scaling = Gemm { alpha: 0.0, beta: 3.0, ..square(1) };
    assert_eq!(reference(&scaling, &[nan.clone(), nan, one], 1), [3.0]);
}

#[test]
fn sampled_dot_products_agree_with_the_blocked_product() {
    for (transpose_a, transpose_b) in [(false, false), (false, true), (true, false), (true, true)] {
        let gemm = Gemm {
            batch: 3,
            beta: -0.5,
            a: Strides { offset: 5, element: 2, leading: 70, batch: 0 },
            in_place: transpose_a,
            ..Gemm::new(Element::F64, 31, 23, 17, transpose_a, transpose_b)
        };
        let inputs = random_inputs(&gemm, -1.0);
        let all = reference(&gemm, &inputs, 1);
        for step in [3, 67] {
            let some = reference(&gemm, &inputs, step);
            assert_eq!(some.len(), all.len().div_ceil(step));
            assert!(all.iter().step_by(step).zip(some).all(|(a, b)| (a - b).abs() < 1e-13));
        }
    }
}

#[test]
fn the_tolerance_passes_rounding_and_catches_a_dropped_term() {
    for (k, least) in [(1, -1.0), (100, 0.0), (4096, -1.0), (4096, 0.0), (100_000, -1.0)] {
        let gemm = Gemm::new(Element::F32, 4, 4, k, true, false);
        let inputs = random_inputs(&gemm, least);
        let value = |input: usize, index| Element::F32.get(&inputs[input], index) as f32;
        let summed = |terms: usize| {
            let sum = move |at: usize| -> f32 {
                (0..terms).map(|i| value(0, at % 4 * k + i) * value(1, at / 4 * k + i)).sum()
            };
            (0..16).map(sum).map(f64::from).collect::<Vec<_>>()
        };
        let (want, tolerance) = (reference(&gemm, &inputs, 1), gemm.tolerance(&[1.0; 3]));
        assert!(passes(tolerance, &summed(k), &want), "k {k}");
        assert!(!passes(tolerance, &summed(k - 1), &want), "k {k}");
    }
}

fn of_small_floats(m: usize, n: usize, k: usize, scaling: [ScaleFactors; 2]) -> Gemm {
    Gemm { output: Element::BF16, scaling, ..Gemm::new(Element::F8E4M3, m, n, k, true, false) }
}

#[test]
fn scale_factors_apply_to_the_product_and_not_to_c() {
    use ScaleFactors::{Tensor, Vector};
    let [a, b] = [[1., 2.], [3., 4.]].map(|values| Element::F8E4M3.encode(values));
    let scaled = |scaling, of_a: &[f64], of_b: &[f64]| {
        let [of_a, of_b] = [of_a, of_b].map(|values| Element::F32.encode(values.iter().copied()));
        let inputs = [a.clone(), b.clone(), of_a, of_b, Element::BF16.encode([1.; 4])];
        reference(&Gemm { beta: 0.5, ..of_small_floats(2, 2, 1, scaling) }, &inputs, 1)
    };
    assert_eq!(scaled([Vector, Tensor], &[1., 10.], &[2.]), [6.5, 120.5, 8.5, 160.5]);
    assert_eq!(scaled([Tensor, Vector], &[2.], &[1., 10.]), [6.5, 12.5, 80.5, 160.5]);
}

#[test]
fn a_swapped_variant_swaps_the_scale_factors_too() {
    let gemm = of_small_floats(64, 8, 128, [ScaleFactors::Vector, ScaleFactors::Tensor]);
    let hopper = Device::typical_gpu_for(Language::Cuda);
    for (swap, kind, first) in [(0, "VECTOR", "scale_a"), (1, "TENSOR", "scale_b")] {
        let plan = gemm.plan(&hopper, &params(&[("SWAP", swap)])).unwrap();
        assert!(plan.defines.contains(&("SCALING_A".into(), kind.into())));
        let (_, launches) = plan.evaluated().unwrap();
        let is_scales =
            |it: &&Argument| matches!(it, Argument::Buffer(name) if name.starts_with("scale"));
        assert_eq!(
            launches[0].arguments.iter().find(is_scales),
            Some(&Argument::Buffer(first.into()))
        );
    }
    let ampere = Device { compute_capability: 80, ..hopper };
    assert!(gemm.plan(&ampere, &Params::new()).unwrap_err().contains("8.9"));
}

#[test]
fn the_tolerance_for_8_bit_floats_catches_a_dropped_term() {
    let gemm = of_small_floats(8, 8, 4096, [ScaleFactors::None; 2]);
    let inputs = random_inputs(&gemm, -1.0);
    let [want, short] = [4096, 4095].map(|k| reference(&Gemm { k, ..gemm.clone() }, &inputs, 1));
    assert!(!passes(gemm.tolerance(&[1.0; 3]), &short, &want));
}

#[test]
fn sizes_and_factors_stay_out_of_the_program() {
    let (device, variant) = (Device::typical_gpu(), params(&[("GLOBAL_SPLIT", 2), ("PACK_B", 1)]));
    let other = Gemm { alpha: 3.0, beta: 1.0, batch: 2, in_place: true, ..square(77) };
    let [first, second] = [square(64), other].map(|gemm| gemm.plan(&device, &variant).unwrap());
    assert_eq!(first.defines, second.defines);
    let entries: Vec<_> = second.launches.iter().map(|launch| launch.entry.as_str()).collect();
    assert_eq!(entries, ["gemm_pack_b", "gemm", "gemm_reduce"]);
    assert_eq!(second.scratch[1], ("shares", Element::F32, (77_i64 * 77 * 2 * 2).into()));
}

#[test]
fn what_cannot_run_is_refused_with_a_reason() {
    let gpu = Device::typical_gpu();
    let cpu = Device { kind: DeviceKind::Cpu, local_memory: 1 << 20, ..gpu.clone() };
    let large = [("WG_M", 32), ("WG_N", 32), ("TILE_M", 16), ("TILE_N", 16)];
    for (device, variant, reason) in [
        (&gpu, &[("DEPTH", 256)][..], "131072 bytes of local memory"),
        (&gpu, &[("WG_M", 256), ("DEPTH", 1)], "a work-group of 2048"),
        (&gpu, &[("EDGE", 0)], "do not fill 100 by 100"),
        (&gpu, &[("LOOP_TAIL", 0)], "does not divide K"),
        (&gpu, &[("VECTOR", 8)], "does not divide TILE_M"),
        (&gpu, &[("LOCAL_SPLIT", 3)], "does not divide DEPTH"),
        (&gpu, &[("TILE_M", 0)], "must be from 1 to 256"),
        (&gpu, &[("TILE", 4)], "no parameter TILE"),
        (&cpu, &large, "private memory"),
    ] {
        let refusal = square(100).plan(device, &params(variant)).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }
    assert!(square(usize::MAX).plan(&gpu, &Params::new()).unwrap_err().contains("limit"));
}

#[test]
fn the_first_start_suits_the_size() {
    let device = Device { compute_units: 132, compute_capability: 90, ..Device::typical_gpu() };
    let first = |gemm: Gemm| {
        let start = gemm.tuning(&device).starts.swap_remove(0);
        let value = |name| start.get(name).copied().unwrap_or(0);
        (value("TILE_M") * value("TILE_N"), value("PACK_A"), value("GLOBAL_SPLIT") > 1)
    };
    assert_eq!(first(square(4096)), (128, 0, false));
    assert_eq!(first(square(4095)), (128, 1, false));
    assert_eq!(first(square(1024)), (64, 0, false));
    assert_eq!(first(square(200)), (16, 0, false));
    assert!(first(Gemm::new(Element::F32, 128, 128, 32768, false, false)).2);
}

#[test]
fn problems_that_differ_are_described_differently() {
    let plain = square(8);
    let gapped = Gemm { b: Strides { leading: 9, ..plain.b }, ..square(8) };
    let others = [gapped, Gemm { beta: 1e-30, ..square(8) }, Gemm { in_place: true, ..square(8) }];
    assert!(others.iter().all(|other| other.describe() != plain.describe()));
}

#[test]
fn a_variant_defines_a_test_macro_only_if_that_test_is_on() {
    let defined = |variant| {
        let plan = square(100).plan(&Device::typical_gpu(), &params(variant)).unwrap();
        let names = plan.defines.into_iter().map(|(name, _)| name);
        Vec::from_iter(names.filter(|name| ["TEST_A", "TEST_B", "BFLOAT"].contains(&&**name)))
    };
    assert!(defined(&[("TEST_A", 0)]).is_empty());
    assert_eq!(defined(&[("TEST_B", 1)]), ["TEST_B"]);
}

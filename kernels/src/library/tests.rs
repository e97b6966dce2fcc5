//! Tests that apply to every bundled operation, and helpers for the operations' own tests.

use std::collections::BTreeSet;

use super::dilate::{Dilate, Shape};
use super::gemm::problem::Gemm;
use super::operation::{Operation, Params};
use super::softmax::problem::Softmax;
use crate::model::device::{Device, DeviceKind};
use crate::model::element::Element;
use crate::model::language::Language;
use crate::model::tolerance::Tolerance;
use crate::source::bundled::SOURCES;

pub(super) fn params(values: &[(&str, i64)]) -> Params {
    values.iter().map(|&(name, value)| (name.into(), value)).collect()
}

pub(super) fn passes(tolerance: Tolerance, got: &[f64], want: &[f64]) -> bool {
    let Tolerance::Close { atol, rtol } = tolerance else { panic!("{tolerance:?}") };
    got.iter().zip(want).all(|(got, want)| (got - want).abs() <= atol + rtol * want.abs())
}

fn operations() -> Vec<Box<dyn Operation>> {
    let mut operations: Vec<Box<dyn Operation>> = Vec::new();
    for element in [Element::F16, Element::BF16, Element::F32, Element::F64] {
        for (a, b) in [(false, false), (false, true), (true, false), (true, true)] {
            operations.push(Box::new(Gemm::new(element, 1000, 999, 777, a, b)));
        }
    }
    for width in [0, 1, 32, 1000, 1 << 20] {
        operations.push(Box::new(Softmax { rows: 100, width }));
        operations.push(Box::new(Softmax { rows: 3, width }));
    }
    for size in [1, 5, 101] {
        operations.push(Box::new(Dilate { width: 99, height: 7, shape: Shape::Cross, size }));
    }
    operations
}

#[test]
fn every_start_lies_in_its_space_and_can_run() {
    let gpu = Device::typical_gpu();
    let small = Device { local_memory: 32 << 10, max_work_group_size: 256, ..gpu.clone() };
    let hopper = Device { compute_capability: 90, ..gpu.clone() };
    let cpu = |vector_width| Device { kind: DeviceKind::Cpu, vector_width, ..gpu.clone() };
    for device in [cpu(1), cpu(8), cpu(16), small, hopper, gpu.clone()] {
        for operation in operations() {
            let tuning = operation.tuning(&device);
            assert!((1..=tuning.budget).contains(&tuning.starts.len()));
            for start in &tuning.starts {
                let context = format!("{}: {start:?}", operation.describe());
                assert_eq!(start.len(), tuning.params.len(), "{context}");
                for (name, values) in &tuning.params {
                    assert!(values.contains(&start[*name]), "{name} in {context}");
                }
                assert_eq!(operation.plan(&device, start).err(), None, "{context}");
            }
        }
    }
}

#[test]
fn the_sources_have_the_same_defaults() {
    for operation in operations() {
        let plan = operation.plan(&Device::typical_gpu(), &Params::new()).unwrap();
        let (_, source) = SOURCES.iter().find(|(name, _)| *name == plan.source).unwrap();
        let kinds = ["_BITS", "BFLOAT", "TRANSPOSE", "SHAPE", "RADIUS", "TABLES"];
        let of_the_problem = |name: &str| kinds.iter().any(|kind| name.contains(kind));
        for (name, value) in plan.defines.iter().filter(|(name, _)| !of_the_problem(name)) {
            let guarded = format!("#ifndef {name}\n#define {name} {value} //");
            assert!(source.replace('\r', "").contains(&guarded), "{guarded}");
        }
    }
}

#[test]
fn a_thin_product_starts_with_tiles_that_cover_just_its_short_side() {
    let hopper = Device { compute_capability: 90, compute_units: 132, ..Device::typical_gpu() };
    let shapes = [(5000, 1, "N", 16), (3, 5000, "M", 16), (8457, 35, "N", 64), (64, 999, "M", 96)];
    for device in [Device::typical_gpu(), hopper] {
        for element in [Element::BF16, Element::F32, Element::F64] {
            for (m, n, side, most) in shapes {
                let gemm = Gemm::new(element, m, n, 4096, false, false);
                let tuning = gemm.tuning(&device);
                assert!(!tuning.starts.is_empty(), "{}", gemm.describe());
                for start in &tuning.starts {
                    let covered = start[&format!("WG_{side}")] * start[&format!("TILE_{side}")];
                    assert!((m.min(n) as i64..=most).contains(&covered), "{start:?}");
                    assert!(tuning.points.contains(start));
                    assert_eq!(gemm.plan(&device, start).err(), None);
                }
            }
        }
    }
}

#[test]
fn every_cuda_start_lies_in_its_space_and_every_point_can_run() {
    let hopper = Device::typical_gpu_for(Language::Cuda);
    let ada = Device { compute_capability: 89, local_memory: 99 << 10, ..hopper.clone() };
    let mut operations: Vec<Box<dyn Operation>> = Vec::new();
    for (m, n, k) in [(1, 1, 0), (4096, 8, 4096), (5120, 300, 1024), (1001, 4099, 777)] {
        use Element::{BF16, F8E4M3, F32, I8, I32};
        for (input, output) in [(BF16, BF16), (I8, I32), (F32, F32), (F8E4M3, BF16)] {
            operations.push(Box::new(Gemm { output, ..Gemm::new(input, m, n, k, true, false) }));
        }
    }
    for width in [0, 1, 1000, 32 << 10, 128_256, 1 << 24] {
        operations.push(Box::new(Softmax { rows: 8, width }));
    }
    for device in [hopper, ada] {
        for operation in &operations {
            let (tuning, context) = (operation.tuning(&device), operation.describe());
            assert!((1..=tuning.budget).contains(&tuning.starts.len()), "{context}");
            assert!(tuning.starts.iter().all(|start| tuning.points.contains(start)), "{context}");
            assert_eq!(BTreeSet::from_iter(&tuning.points).len(), tuning.points.len(), "{context}");
            for point in &tuning.points {
                assert_eq!(operation.plan(&device, point).err(), None, "{context}: {point:?}");
            }
        }
    }
}

#[test]
fn a_linear_layer_starts_with_tiles_that_fit_its_rows_and_fill_the_device() {
    let device = Device::typical_gpu_for(Language::Cuda);
    for (rows, width) in [(8, 14336), (40, 8192), (200, 4096), (2048, 4096)] {
        let gemm = Gemm::new(Element::BF16, width, rows, 4096, true, false);
        let first = &gemm.tuning(&device).starts[0];
        let side = if first["SWAP"] == 1 { "M" } else { "N" };
        let tile = (first[&format!("WARPS_{side}")] * first[&format!("TILE_{side}")]) as usize;
        assert!(rows.next_multiple_of(tile) < rows + 32, "{rows}: {first:?}");
        let (_, launches) = gemm.plan(&device, first).unwrap().evaluated().unwrap();
        let blocks = launches[0].global[0] / launches[0].local.as_ref().unwrap()[0];
        assert!(blocks >= 48 && launches[0].starts_early, "{rows}: {first:?}");
    }
}

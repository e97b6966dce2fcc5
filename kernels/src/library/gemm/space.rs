//! The GEMM variants that suit each class of device.

use super::gpu::Gpu;
use super::problem::Gemm;
use super::{starts, thin};
use crate::library::operation::Tuning;
use crate::library::parameters::points;
use crate::model::device::{Device, DeviceKind};

pub(super) fn tuning(gemm: &Gemm, device: &Device) -> Tuning {
    match device.kind {
        DeviceKind::Cpu => for_cpu(gemm, device),
        _ => for_gpu(&Gpu::new(gemm, device)),
    }
}

/// On a CPU, each work-group is one work-item that computes a tile in registers from packed panels.
/// The space is small enough to try every variant. It does not depend on the sizes, so another size
/// finds its programs already built.
fn for_cpu(gemm: &Gemm, device: &Device) -> Tuning {
    let floats = device.vector_width.clamp(4, 16).next_power_of_two() as usize;
    let vector = (floats * 4 / gemm.real().size()) as i64;
    let params = [
        ("DIRECT", vec![1]),
        ("WG_M", vec![1]),
        ("WG_N", vec![1]),
        ("VECTOR", vec![vector]),
        ("DEPTH", vec![16]),
        ("MAPPING", vec![16]),
        ("TILE_M", vec![2 * vector, 3 * vector, 4 * vector]),
        ("TILE_N", vec![4, 6, 8]),
    ];
    // These tiles are chosen so that the sums, a column of A and an element of B fill the vector
    // registers: 16 with AVX2, and 32 otherwise.
    let tiles = if floats == 8 { [(2, 6), (3, 4)] } else { [(4, 6), (4, 4)] };
    let starts = points(&params, &tiles.map(|(m, n)| [1, 1, 1, vector, 16, 16, m * vector, n]));
    let constraints = vec![format!("TILE_M * TILE_N <= {}", 24 * vector)];
    Tuning { params: params.into(), constraints, points: Vec::new(), starts, budget: 8 }
}

fn for_gpu(gpu: &Gpu) -> Tuning {
    if let Some(tuning) = thin::tuning(gpu) {
        return tuning;
    }
    let (params, constraints) = (gpu.params(), gpu.constraints());
    let mut starts = starts::ranked(gpu);
    for start in &mut starts {
        start.retain(|name, _| params.iter().any(|(known, _)| known == name));
    }
    Tuning { params, constraints, points: Vec::new(), starts, budget: 48 }
}

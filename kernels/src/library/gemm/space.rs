//! The GEMM variants that suit each class of device.
//!
//! No space depends on a problem's size, so that another size finds its programs already built.

use super::{Gemm, Variant};
use crate::library::Tuning;
use crate::library::parameters::{largest_group, points};
use crate::{Device, DeviceKind};

pub(super) fn tuning(gemm: &Gemm, device: &Device) -> Tuning {
    let mut tuning = match device.kind {
        DeviceKind::Cpu => for_cpu(gemm, device),
        _ => for_gpu(gemm, device),
    };
    tuning.starts.retain(|start| Variant::choose(gemm, device, start).is_ok());
    tuning
}

/// Register tiles over packed panels, one to a work-group. The space is small enough to try whole.
fn for_cpu(gemm: &Gemm, device: &Device) -> Tuning {
    let floats = device.vector_width.clamp(4, 16).next_power_of_two() as usize;
    let vector = (floats * 4 / gemm.real().size()) as i64;
    let params = [
        ("DIRECT", vec![1]),
        ("WG_M", vec![1]),
        ("WG_N", vec![1]),
        ("VECTOR", vec![vector]),
        ("DEPTH", vec![8]),
        ("TILE_M", vec![2 * vector, 3 * vector]),
        ("TILE_N", vec![4, 6, 8]),
        ("MAPPING", vec![4, 16]),
    ];
    let starts = points(&params, &[[1, 1, 1, vector, 8, 2 * vector, 6, 16]]);
    Tuning { params: params.into(), constraints: Vec::new(), starts, budget: 12 }
}

fn for_gpu(gemm: &Gemm, device: &Device) -> Tuning {
    let size = gemm.real().size();
    let vector = 16 / size as i64;
    let params = [
        ("WG_M", vec![8, 16, 32]),
        ("WG_N", vec![8, 16]),
        ("TILE_M", vec![4, 8, 16]),
        ("TILE_N", vec![4, 8]),
        ("DEPTH", vec![8, 16, 32]),
        ("LOCAL_SPLIT", vec![1, 2]),
        ("GLOBAL_SPLIT", vec![1, 2, 4]),
        ("PREFETCH_LOCAL", vec![0, 1]),
        ("MAPPING", vec![1, 8]),
        ("VECTOR", vec![vector]),
        ("PAD_A", vec![if gemm.transpose_a { vector } else { 0 }]),
        ("PAD_B", vec![if gemm.transpose_b { 0 } else { vector }]),
        ("WARP_M", vec![8]),
        ("EDGE", vec![2]),
    ];
    let (a, b) = (params[10].1[0], params[11].1[0]);
    let starts = points(
        &params,
        &[
            [16, 16, 8, 8, 8, 1, 1, 1, 8, vector, a, b, 8, 2],
            [16, 8, 8, 8, 16, 1, 1, 1, 8, vector, a, b, 8, 2],
            [8, 8, 8, 8, 16, 2, 1, 1, 8, vector, a, b, 8, 2],
            [8, 8, 4, 4, 16, 1, 1, 1, 8, vector, a, b, 8, 2],
        ],
    );
    let room = device.local_memory / size as u64;
    let constraints = vec![
        format!("WG_M * WG_N * LOCAL_SPLIT <= {}", largest_group(device).min(512)),
        format!("2 * DEPTH * (WG_M * TILE_M + PAD_A + WG_N * TILE_N + PAD_B) <= {room}"),
        format!("LOCAL_SPLIT == 1 or WG_M * TILE_M * WG_N * TILE_N <= {room}"),
    ];
    Tuning { params: params.into(), constraints, starts, budget: 48 }
}

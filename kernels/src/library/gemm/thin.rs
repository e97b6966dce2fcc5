//! The variants for a product with one very short side, such as a matrix times a vector, on a GPU.
//!
//! Such a product is bound by reading its large factor. So a tile covers just the short side, and
//! the work-items that would idle there divide K among them.

use super::gpu::Gpu;
use super::variant::Variant;
use crate::library::operation::{Params, Tuning};
use crate::library::parameters::largest_group;

/// The longest short side. Tiles of the usual variants waste little on a longer one.
const THINNEST: usize = 8;
const MOST_STARTS: usize = 12;
/// A compute unit needs about this many bytes of slabs on their way to keep the memory busy.
const BYTES_IN_FLIGHT: f64 = 65536.0;

/// Returns `None` if the product is not thin.
pub(super) fn tuning(gpu: &Gpu) -> Option<Tuning> {
    let (short, long) = (gpu.gemm.m.min(gpu.gemm.n), gpu.gemm.m.max(gpu.gemm.n));
    if !(1..=THINNEST).contains(&short) || long < 8 * THINNEST {
        return None;
    }
    let mut ranked = Vec::new();
    for (lanes, tile) in [(8, 1), (16, 1), (32, 1), (64, 1), (8, 4), (16, 4), (32, 4), (64, 4)] {
        for depth in [16, 32, 64, 128, 256] {
            for (items, split) in [128, 256]
                .into_iter()
                .flat_map(|items| [1, 2, 4, 8, 16, 32].map(|split| (items, split)))
            {
                ranked.extend(point(gpu, [lanes, tile, depth, items, split]));
            }
        }
    }
    ranked.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let points = Vec::from_iter(ranked.into_iter().map(|(_, point)| point));
    let starts = Vec::from_iter(points.iter().take(MOST_STARTS).cloned());
    (!points.is_empty()).then(|| Tuning { points, starts, budget: 48, ..Tuning::default() })
}

/// A variant's parameters, with a cost that grows as it keeps the memory less busy.
fn point(gpu: &Gpu, [lanes, tile, depth, items, split]: [usize; 5]) -> Option<(f64, Params)> {
    let Gpu { gemm, device, vector, turned, .. } = *gpu;
    let (is_tall, size) = (gemm.m >= gemm.n, gemm.real().size());
    let (short, side) = (gemm.m.min(gemm.n).next_power_of_two(), lanes * tile);
    let ([wg_m, wg_n], [tile_m, tile_n]) =
        if is_tall { ([lanes, 1], [tile, short]) } else { ([1, lanes], [short, tile]) };
    let is_turned = turned[usize::from(!is_tall)];
    let pad = if is_turned { tile.min(vector) } else { 0 };
    let local_bytes = (2 * depth * (side + pad + short)).max(side * short) * size;
    let is_useful = items <= largest_group(device)
        && local_bytes as u64 <= device.local_memory
        && depth * side >= vector * items
        && (split == 1 || depth * split * 4 <= gemm.k);
    let params = [
        ("WG_M", wg_m),
        ("WG_N", wg_n),
        ("TILE_M", tile_m),
        ("TILE_N", tile_n),
        ("DEPTH", depth),
        ("LOCAL_SPLIT", items / lanes),
        ("GLOBAL_SPLIT", split),
        ("VECTOR", tile_m.min(vector)),
        ("LOAD", 16 / gemm.input.size()),
        ("PAD_A", if is_tall { pad } else { 0 }),
        ("PAD_B", if is_tall { 0 } else { pad }),
    ];
    let params = params.map(|(name, value)| (name.into(), value as i64)).into_iter().collect();
    Variant::choose(gemm, device, &params).ok().filter(|_| is_useful)?;

    let groups = gemm.m.max(gemm.n).div_ceil(side) as f64 * gemm.batch as f64 * split as f64;
    let in_flight = groups * (depth * side * size) as f64 / f64::from(device.compute_units);
    // Short runs of neighbours waste parts of each transfer, and every split adds partial sums.
    let run_bytes = (if is_turned { depth } else { side } * gemm.input.size()) as f64;
    let extra = 32.0 / run_bytes + if split > 1 { 0.05 + 0.01 * split as f64 } else { 0.0 };
    Some(((BYTES_IN_FLIGHT / in_flight).max(1.0) * (1.0 + extra), params))
}

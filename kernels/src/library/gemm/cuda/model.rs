//! Estimates a variant's time from the problem's shape, with an H100's rates. Only the order of the
//! estimates matters.

use super::operands::Operands;
use super::variant::Variant;
use crate::model::element::Element;

/// The schedule's whole rounds, the tiles that are left after them, and the shares of each of those.
pub(super) fn schedule(operands: &Operands, variant: &Variant) -> [usize; 3] {
    let (clusters, tiles) = (variant.resident_clusters(operands), variant.cluster_tiles(operands));
    let (rest, slabs) = (tiles % clusters, operands.gemm.terms().div_ceil(operands.depth));
    [
        tiles / clusters,
        rest,
        clusters.checked_div(rest).unwrap_or(1).min(slabs).min(variant.split).max(1),
    ]
}

/// The time in clock cycles.
pub(super) fn cycles(operands: &Operands, variant: &Variant) -> f64 {
    let (gemm, units) = (operands.gemm, f64::from(operands.device.compute_units));
    let [rounds, rest, shares] = schedule(operands, variant).map(|count| count as f64);
    let slabs = gemm.terms().div_ceil(operands.depth) as f64;
    let [height, width] = variant.macro_tile().map(|side| side as f64);
    let [tile_m, tile_n, warps, cluster] =
        [variant.tile_m, variant.tile_n, variant.warps(), variant.cluster()]
            .map(|count| count as f64);
    let (rows, columns, lines) =
        (height.min(gemm.m as f64), width.min(gemm.n as f64), height + width);
    let (sums_in_a_cycle, fragments) = match gemm.input {
        _ if operands.uses_wgmma => (32.0, width / 64.0 * (64.0 + tile_m)),
        Element::F32 => (3.2, warps * (6.0 * tile_m + 3.0 * tile_n)),
        Element::F64 => (8.0, warps * (tile_m + tile_n)),
        _ => (32.0, warps * (tile_m + tile_n)),
    };
    let cached_lines = rows / variant.cluster_n as f64 + columns / variant.cluster_m as f64;
    let loose = (0..2).filter(|&factor| !variant.reads_aligned(operands, factor));
    let loose_lines: f64 = loose.map(|factor| [height, width][factor]).sum();
    let overlap = if variant.held_boxes > 0 && rounds > 1.0 { 2.0 } else { 1.0 };
    let store = (300.0 + rows * columns * gemm.output.size() as f64 / 25.0) / overlap;
    let round = |blocks: f64, slabs: f64| {
        let together = (blocks / units).ceil();
        let limits = [
            together * (height * width / sums_in_a_cycle).max(fragments + lines / 2.0),
            together * lines * 2.5,
            blocks * cached_lines / 36.0,
            1500.0 / (variant.stages - 1) as f64,
            loose_lines * if gemm.input.size() < 4 { 12.0 } else { 4.0 },
        ];
        // The largest limit decides, but the others are never hidden completely.
        slabs * limits.iter().map(|limit| limit.powi(4)).sum::<f64>().sqrt().sqrt() + store
    };
    let mut cycles = rounds * round(units * variant.blocks as f64, slabs);
    if rest > 0.0 {
        cycles += round(rest * shares * cluster, (slabs / shares).ceil());
    }
    if shares > 1.0 {
        cycles +=
            2500.0 + (shares + 1.0) * (200.0 + rows * columns * gemm.real().size() as f64 / 50.0);
    }
    let memory =
        operands.factors.iter().chain([&operands.d]).map(|matrix| matrix.bytes()).sum::<f64>()
            / 1600.0;
    let copied = [variant.align_a, variant.align_b]
        .into_iter()
        .zip(operands.factors)
        .filter(|(is_copied, _)| *is_copied);
    let copying: f64 = copied.map(|(_, matrix)| 4000.0 + matrix.bytes() / 800.0).sum();
    (cycles.powi(4) + memory.powi(4)).sqrt().sqrt() + 500.0 * (cluster - 1.0) + copying
}

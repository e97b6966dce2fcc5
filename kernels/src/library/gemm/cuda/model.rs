//! Estimates a variant's time from the problem's shape. Only the order of the estimates matters.
//! The rates are an H200's with a cold cache, fitted to times of the `wgmma` variants.

use super::operands::{LINE_BYTES, Operands};
use super::variant::Variant;
use crate::model::element::Element;

/// The bytes that the device's memory delivers in a cycle.
const MEMORY_RATE: f64 = 2430.0;
/// The cycles of a launch that does nothing.
const LAUNCH: f64 = 4000.0;
/// The bytes that one multiprocessor can take from memory in a cycle.
const BLOCK_RATE: f64 = 60.0;

/// The schedule's whole rounds, the tiles that are left after them, and the shares of each of those.
pub(super) fn schedule(operands: &Operands, variant: &Variant) -> [usize; 3] {
    let (clusters, tiles) = (variant.resident_clusters(operands), variant.cluster_tiles(operands));
    let rest = tiles % clusters;
    let shares = clusters.checked_div(rest).unwrap_or(1).min(operands.slabs()).min(variant.split);
    [tiles / clusters, rest, shares.max(1)]
}

/// The time in clock cycles.
pub(super) fn cycles(operands: &Operands, variant: &Variant) -> f64 {
    let [rounds, rest, shares] = schedule(operands, variant).map(|count| count as f64);
    let (slabs, cluster) = (variant.slabs(operands) as f64, variant.cluster() as f64);
    let [rows, columns] = used_sides(operands, variant);
    let sum_bytes = rows * columns * operands.gemm.real().size() as f64;
    let finish = storing(operands, variant)
        + if variant.cluster_k > 1 { 1600.0 + sum_bytes / 98.0 } else { 0.0 };
    let round = |clusters: f64, slabs: f64| {
        slabs * one_slab(operands, variant, clusters * cluster) + finish
    };

    let mut cycles = LAUNCH + rounds * round(variant.resident_clusters(operands) as f64, slabs);
    if rest > 0.0 {
        cycles += round(rest * shares, (slabs / shares).ceil());
    }
    if shares > 1.0 {
        cycles += 1700.0 + (shares + 1.0) * (155.0 + sum_bytes / 44.0);
    }
    if cluster > 1.0 {
        cycles += 1100.0;
    }
    let copied = (0..2).filter(|&factor| [variant.align_a, variant.align_b][factor]);
    cycles + copied.map(|factor| 2500.0 + operands.factors[factor].bytes() / 1100.0).sum::<f64>()
}

/// The rows and columns of a block's tile that lie within the matrix.
fn used_sides(operands: &Operands, variant: &Variant) -> [f64; 2] {
    [0, 1].map(|side| variant.macro_tile()[side].min(operands.sides[side]) as f64)
}

/// The cycles in which this many blocks take one slab each.
fn one_slab(operands: &Operands, variant: &Variant, blocks: f64) -> f64 {
    let (input, [a, b]) = (operands.gemm.input, operands.factors);
    let together = (blocks / f64::from(operands.device.compute_units)).ceil();
    let [height, width] = variant.macro_tile().map(|side| side as f64);
    let [tile_m, tile_n, warps] =
        [variant.tile_m, variant.tile_n, variant.warps()].map(|count| count as f64);
    let ([rows, columns], lines) = (used_sides(operands, variant), height + width);
    let (sums_in_a_cycle, reading_fragments) = match input {
        _ if operands.uses_wgmma => {
            (32.0, 0.98 * warps * tile_n / 64.0 * (64.0 + tile_m) + 0.06 * lines)
        }
        Element::F32 => (3.2, warps * (6.0 * tile_m + 3.0 * tile_n) + lines / 2.0),
        Element::F64 => (8.0, warps * (tile_m + tile_n) + lines / 2.0),
        _ => (32.0, warps * (tile_m + tile_n) + lines / 2.0),
    };
    let cached_lines = rows / variant.cluster_n as f64 + columns / variant.cluster_m as f64;
    // A multiprocessor's cycles for one line, and the lines that the cache sends in a cycle. Warps
    // that read their own fragments compete with the arriving lines.
    let (cycles_to_receive, lines_from_cache) =
        if operands.uses_wgmma { (0.45, 62.0) } else { (2.5, 36.0) };
    let latency = if variant.cluster_m * variant.cluster_n > 1 { 1740.0 } else { 1320.0 };
    let all_slabs = (variant.cluster_tiles(operands) * variant.cluster()) as f64
        * variant.slabs(operands) as f64;
    // Some of the results are still in the cache when the kernel ends.
    let memory_bytes = (a.bytes() + b.bytes() + 0.7 * operands.d.bytes()) / all_slabs.max(1.0);
    let loose = (0..2).filter(|&factor| !variant.reads_aligned(operands, factor));
    let loose_lines: f64 = loose.map(|factor| [height, width][factor]).sum();
    let [usual_outside, worst_outside] = lines_outside(operands, variant);
    // A warp adds up each part before it starts the next.
    let adding_parts = match operands.uses_wgmma && operands.gemm.sums_in_parts() {
        true => tile_n / 16.0 * (2.35 * tile_m + 120.0),
        false => 0.0,
    };
    let limits = [
        together * (height * width / sums_in_a_cycle).max(reading_fragments),
        together * lines * cycles_to_receive + 2.0 * worst_outside,
        blocks * (cached_lines / lines_from_cache + usual_outside / 16.0),
        memory_bytes * cycles_for_a_byte(operands, blocks),
        adding_parts,
        latency / (variant.stages - 1) as f64,
        loose_lines * if input.size() < 4 { 12.0 } else { 4.0 },
        // A slab's barriers and instructions follow one another, however small the tile is.
        75.0,
    ];
    // The largest limit decides, but the others are never hidden completely.
    let crowding = if together > 1.0 { 1.05 } else { 1.0 };
    crowding * limits.iter().map(|limit| limit.powi(4)).sum::<f64>().sqrt().sqrt()
}

/// The cycles in which the slowest of these blocks gets one byte from memory. Each pair of
/// multiprocessors gets an equal share, so two blocks in one pair fall behind a block that is alone.
fn cycles_for_a_byte(operands: &Operands, blocks: f64) -> f64 {
    let pairs = f64::from(operands.device.compute_units) / 2.0;
    let catching_up = if blocks > pairs { pairs / MEMORY_RATE } else { 0.0 };
    (blocks / MEMORY_RATE).max(catching_up + 1.0 / BLOCK_RATE)
}

/// The lines of a slab that lie outside the matrix, which are slower to fill than lines inside it.
/// The first is the mean of all blocks, and the second what the worst block fills in a mean round.
fn lines_outside(operands: &Operands, variant: &Variant) -> [f64; 2] {
    let rounds = variant.cluster_tiles(operands).div_ceil(variant.resident_clusters(operands));
    let (abreast, mut usual, mut worst) = ([variant.cluster_m, variant.cluster_n], 0.0, 0.0);
    for (side, clusters) in variant.tile_counts(operands).into_iter().enumerate() {
        let (tile, tiles) = (variant.macro_tile()[side], clusters * abreast[side]);
        let outside = tiles * tile - operands.sides[side];
        usual += outside as f64 / tiles.max(1) as f64;
        worst +=
            outside.min(tile) as f64 / (rounds.min(clusters).max(1) * abreast[1 - side]) as f64;
    }
    [usual, worst]
}

/// The cycles in which a block stores a tile. Only whole boxes leave by bulk copies.
fn storing(operands: &Operands, variant: &Variant) -> f64 {
    let ([rows, columns], size) = (used_sides(operands, variant), operands.gemm.output.size());
    let bytes_in_a_cycle = match variant.swap {
        true => 15.0,
        false if (variant.tile_m * size).is_multiple_of(LINE_BYTES) => 26.0,
        false => 21.0,
    };
    50.0 + rows * columns * size as f64 / bytes_in_a_cycle
}

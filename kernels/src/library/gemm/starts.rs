//! The variants that a search on a GPU tries first: the winners of wide sweeps on an NVIDIA H200,
//! adapted to the device and ranked for the problem.

use super::gpu::Gpu;
use super::variant::Variant;
use crate::library::operation::Params;
use crate::model::element::Element;

const MOST_STARTS: usize = 10;
const COLUMNS: [&str; 11] = [
    "WG_M",
    "WG_N",
    "TILE_M",
    "TILE_N",
    "DEPTH",
    "LOCAL_SPLIT",
    "WARP_M",
    "ORDER",
    "PREFETCH_LOCAL",
    "STAGES",
    "COPY_AFTER",
];

/// How a variant gets its operands to the multipliers.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// An operand that is contiguous along K is transposed slab by slab, as the kernel loads it.
    Turned,
    /// Such an operand is packed by an earlier launch.
    Packed,
    /// The operands go to the tensor cores as they are.
    Tensor,
}
use Route::{Packed, Tensor, Turned};

/// A good variant: its TFLOP/s on a problem whose tiles fill the device, its route, and its values
/// for [`COLUMNS`].
struct KnownVariant(f64, Route, [usize; COLUMNS.len()]);

const FOR_FLOATS: &[KnownVariant] = &[
    KnownVariant(54.0, Packed, [8, 8, 16, 8, 8, 1, 8, 3, 1, 2, 2]),
    KnownVariant(54.0, Packed, [8, 16, 16, 8, 8, 1, 8, 3, 1, 2, 0]),
    KnownVariant(54.0, Packed, [16, 16, 16, 8, 16, 1, 8, 3, 0, 2, 1]),
    KnownVariant(53.0, Turned, [16, 16, 16, 8, 8, 1, 8, 3, 0, 2, 1]),
    KnownVariant(52.0, Turned, [16, 8, 8, 16, 8, 1, 8, 0, 1, 0, 0]),
    KnownVariant(52.0, Turned, [16, 8, 8, 16, 8, 1, 8, 1, 1, 0, 0]),
    KnownVariant(51.0, Turned, [16, 16, 8, 8, 16, 1, 8, 1, 0, 2, 2]),
    KnownVariant(46.0, Turned, [16, 8, 8, 8, 16, 2, 4, 2, 1, 2, 2]),
    KnownVariant(46.0, Turned, [16, 8, 8, 8, 16, 2, 4, 3, 1, 3, 0]),
    KnownVariant(45.0, Turned, [16, 8, 8, 8, 16, 2, 8, 0, 1, 0, 0]),
    KnownVariant(45.0, Turned, [8, 16, 8, 8, 16, 2, 8, 3, 1, 0, 0]),
    KnownVariant(43.0, Turned, [8, 8, 8, 8, 16, 2, 8, 0, 1, 0, 0]),
    KnownVariant(27.0, Turned, [8, 8, 4, 4, 16, 2, 8, 0, 1, 0, 0]),
    KnownVariant(26.0, Turned, [8, 8, 4, 4, 32, 4, 4, 0, 1, 2, 0]),
    KnownVariant(25.0, Turned, [8, 8, 4, 4, 16, 1, 8, 0, 1, 0, 0]),
];

/// These are tried along with the variants for floats, which can sum 16-bit floats too.
const FOR_HALVES: &[KnownVariant] = &[
    KnownVariant(400.0, Tensor, [8, 16, 16, 8, 32, 1, 0, 0, 1, 3, 1]),
    KnownVariant(395.0, Tensor, [8, 16, 16, 8, 32, 1, 0, 0, 1, 3, 0]),
    KnownVariant(350.0, Tensor, [8, 16, 8, 8, 32, 1, 0, 0, 1, 4, 0]),
    KnownVariant(340.0, Tensor, [16, 8, 8, 8, 32, 1, 0, 0, 0, 3, 0]),
    KnownVariant(310.0, Tensor, [8, 16, 8, 4, 64, 1, 0, 0, 1, 3, 0]),
];

const FOR_DOUBLES: &[KnownVariant] = &[
    KnownVariant(59.0, Tensor, [8, 16, 8, 8, 16, 1, 0, 0, 1, 2, 0]),
    KnownVariant(58.0, Tensor, [4, 16, 16, 4, 16, 1, 0, 0, 1, 3, 0]),
    KnownVariant(57.0, Tensor, [8, 16, 8, 4, 16, 1, 0, 0, 1, 3, 1]),
    KnownVariant(39.0, Tensor, [8, 16, 4, 2, 16, 1, 0, 0, 1, 3, 0]),
    KnownVariant(25.0, Turned, [16, 16, 8, 8, 8, 1, 8, 0, 1, 0, 0]),
    KnownVariant(24.0, Turned, [16, 8, 8, 8, 8, 1, 8, 0, 1, 0, 0]),
    KnownVariant(20.0, Turned, [16, 16, 4, 4, 16, 1, 8, 0, 1, 0, 0]),
    KnownVariant(15.0, Turned, [8, 8, 4, 4, 8, 1, 8, 0, 1, 0, 0]),
];

/// The variants to start from, the most promising first. Each one sets every parameter that any
/// GPU's space has.
pub(super) fn ranked(gpu: &Gpu) -> Vec<Params> {
    let tables: &[_] = match gpu.gemm.input {
        Element::F16 | Element::BF16 => &[FOR_HALVES, FOR_FLOATS],
        Element::F64 => &[FOR_DOUBLES],
        _ => &[FOR_FLOATS],
    };
    let mut all: Vec<_> = tables.iter().copied().flatten().map(|known| known.adapt(gpu)).collect();
    all.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let mut starts = Vec::new();
    for (_, start) in all {
        if !starts.contains(&start) && Variant::choose(gpu.gemm, gpu.device, &start).is_ok() {
            starts.push(start);
        }
    }
    starts.truncate(MOST_STARTS);
    starts
}

impl KnownVariant {
    /// The parameters for this problem, and a guess at their speed.
    fn adapt(&self, gpu: &Gpu) -> (f64, Params) {
        let (&Self(peak, route, row), gemm) = (self, gpu.gemm);
        let [wg_m, wg_n, tile_m, tile_n, _, teams, .., stages, copy_after] = row;
        let extents = [gemm.m, gemm.n].map(|extent| extent.max(1) as f64);
        let sides = [wg_m * tile_m, wg_n * tile_n].map(|side| side as f64);
        let tiles = (extents[0] / sides[0]).ceil() * (extents[1] / sides[1]).ceil();
        let (tiles, units) = (tiles * gemm.batch as f64, f64::from(gpu.device.compute_units));
        let split = gpu.splits().filter(|&split| tiles * split as f64 <= units).last().unwrap_or(1);
        let waves = (tiles * split as f64 / units).ceil().max(1.0);

        let tensor = route == Tensor;
        let packs = [0, 1].map(|i| gpu.ragged()[i] || (route == Packed && gpu.turned[i]));
        let pad = |i: usize| if gpu.turned[i] && !packs[i] && !tensor { gpu.vector } else { 0 };
        let copies = usize::from(gpu.copies && (tensor || !gemm.is_narrow()));
        let derived = [
            ("TENSOR", tensor.into()),
            ("GLOBAL_SPLIT", split),
            ("MAPPING", if waves > 1.0 { 8 } else { 1 }),
            ("STAGES", copies * stages),
            ("COPY_AFTER", copies * copy_after),
            ("PACK_A", packs[0].into()),
            ("PACK_B", packs[1].into()),
            ("PAD_A", pad(0)),
            ("PAD_B", pad(1)),
            ("VECTOR", if tensor { 2 } else { gpu.vector }),
            ("LOAD", 16 / gemm.input.size()),
            ("EDGE", 2),
        ];
        let named = COLUMNS.into_iter().zip(row).chain(derived);

        // Moving an element once more costs about as much as this many multiply-adds.
        const MOVE: f64 = 60.0;
        let moved = f64::from(packs[0]) / extents[1]
            + f64::from(packs[1]) / extents[0]
            + if split > 1 { 2.0 * split as f64 / gemm.k as f64 } else { 0.0 };
        // A compute unit needs about 256 work-items to hide its latencies.
        let occupied = (waves * (wg_m * wg_n * teams) as f64 / 256.0).min(1.0).sqrt();
        let busy = occupied * split as f64 / (waves * sides[0] * sides[1]);
        let speed = peak * busy / (1.0 + MOVE * moved);
        (speed, named.map(|(name, value)| (name.into(), value as i64)).collect())
    }
}

//! The variants for a product with one short side, such as a matrix times a few vectors, on a GPU.
//!
//! Such a product is bound by reading its large factor. So a tile covers just the short side, and
//! the work-items that would idle there divide K among them.

use std::collections::HashSet;

use super::gpu::Gpu;
use super::variant::Variant;
use crate::library::operation::{Params, Tuning};

/// The longest short side. Tiles of the usual variants waste little on a longer one.
const THINNEST: usize = 64;
const MOST_STARTS: usize = 24;
const MOST_POINTS: usize = 2000;
/// The shortest share of K that is worth a work-group.
const LEAST_SHARE: usize = 64;

/// How a work-group's tile is divided. Each pair is for the long side, and then the short one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Tiling {
    items: [usize; 2],
    tile: [usize; 2],
    tensor: bool,
}

#[derive(Clone, Copy)]
struct Candidate {
    tiling: Tiling,
    teams: usize,
    depth: usize,
    stages: usize,
    split: usize,
    /// Whether an earlier launch pads the small factor to the tile.
    packs: bool,
}

struct ThinProduct<'a> {
    gpu: &'a Gpu<'a>,
    /// Which factor is the large one: 0 for A, and 1 for B.
    large: usize,
    long: usize,
    short: usize,
}

/// Returns `None` if the product is not thin.
pub(super) fn tuning(gpu: &Gpu) -> Option<Tuning> {
    let (m, n) = (gpu.gemm.m, gpu.gemm.n);
    let thin = ThinProduct { gpu, large: usize::from(m < n), long: m.max(n), short: m.min(n) };
    if !(1..=THINNEST).contains(&thin.short) || thin.long < 8 * thin.short.max(8) {
        return None;
    }
    let candidates = thin.tilings().into_iter().flat_map(|tiling| thin.candidates(tiling));
    let mut ranked =
        Vec::from_iter(candidates.map(|candidate| (thin.cycles(candidate), candidate)));
    ranked.sort_by(|(a, _), (b, _)| a.total_cmp(b));

    let (mut points, mut starts, mut started) = (Vec::new(), Vec::new(), HashSet::new());
    for (_, candidate) in ranked {
        let point = thin.params(candidate);
        if points.len() < MOST_POINTS && Variant::choose(gpu.gemm, gpu.device, &point).is_ok() {
            // The model is crude, so the starts differ in what it judges worst.
            let Candidate { tiling, stages, packs, .. } = candidate;
            if starts.len() < MOST_STARTS && started.insert((tiling, stages > 0, packs)) {
                starts.push(point.clone());
            }
            points.push(point);
        }
    }
    (!points.is_empty()).then(|| Tuning { points, starts, budget: 64, ..Tuning::default() })
}

impl ThinProduct<'_> {
    fn tilings(&self) -> Vec<Tiling> {
        let (short, vector, mut all) = (self.short, self.gpu.vector, Vec::new());
        for lanes in [4, 8, 16, 32, 64] {
            let mut add = |across, tile, tensor| {
                all.push(Tiling { items: [lanes, across], tile, tensor });
            };
            for along in [1, 4, 8] {
                if short <= 8 {
                    add(1, [along, short], false);
                }
                for across in (1..=8).filter(|_| short > 8 && along > 1) {
                    let tile = short.div_ceil(across).next_multiple_of(vector);
                    if (across - 1) * tile < short && along * tile <= 16 * vector {
                        add(across, [along, tile], false);
                    }
                }
                // A warp on the tensor cores is 4 work-items along M by 8 along N.
                if self.gpu.tensor {
                    let across = [8, 4][self.large];
                    add(across, [along, short.next_power_of_two().max(16) / across], true);
                }
            }
        }
        all
    }

    fn candidates(&self, tiling: Tiling) -> Vec<Candidate> {
        let (Gpu { gemm, device, copies, .. }, mut all) = (*self.gpu, Vec::new());
        let side = tiling.items[0] * tiling.tile[0];
        let tiles = self.long.div_ceil(side).saturating_mul(gemm.batch).max(1);
        let most = (gemm.k / LEAST_SHARE).max(1);
        let split = |groups: usize| (groups * device.compute_units as usize / tiles).clamp(1, most);
        let mut splits = Vec::from([0, 1, 2, 3, 4, 6, 8].map(split));
        splits.dedup();
        let all_stages: &[_] = if copies { &[0, 3, 4] } else { &[0] };
        for (teams, depth) in pairs(&[1, 2, 4, 8, 16, 32], &[8, 16, 32, 64, 128, 256]) {
            let items = tiling.items[0] * tiling.items[1] * teams;
            let fetched_bytes = depth * side * gemm.input.size() / items;
            if !(64..=256).contains(&items) || !items.is_multiple_of(32) {
                continue;
            }
            if !(16..=128).contains(&fetched_bytes) || (teams > 4 && self.short > 8) {
                continue;
            }
            for (stages, split) in pairs(all_stages, &splits) {
                let candidate = Candidate { tiling, teams, depth, stages, split, packs: false };
                all.push(candidate);
                all.extend(self.is_loose(tiling).then_some(Candidate { packs: true, ..candidate }));
            }
        }
        all
    }

    /// Whether the small factor is shorter than the tile, or less aligned than the large one.
    fn is_loose(&self, Tiling { items, tile, .. }: Tiling) -> bool {
        let (Gpu { turned, widest_loads, .. }, small) = (self.gpu, 1 - self.large);
        let run = if turned[small] { 0 } else { self.short };
        let load = 1 << (run | widest_loads[self.large]).trailing_zeros();
        items[1] * tile[1] != self.short || widest_loads[small] < load
    }

    fn params(&self, candidate: Candidate) -> Params {
        let Candidate { tiling, teams, depth, stages, split, packs } = candidate;
        let (Tiling { items, tile, tensor }, Gpu { vector, turned, .. }) = (tiling, *self.gpu);
        let is_tested = self.is_loose(tiling) && !packs;
        // The widest vector that divides a work-item's elements along one side.
        let width = |side: usize| 1 << (tile[side] | vector).trailing_zeros();
        let mut params = Params::new();
        let mut set = |name: &str, value: usize| params.insert(name.into(), value as i64);
        for (factor, (axis, letter)) in [('M', 'A'), ('N', 'B')].into_iter().enumerate() {
            let (side, is_small) = (factor ^ self.large, factor != self.large);
            let is_turned = turned[factor] && !tensor && !(is_small && packs);
            let is_padded = is_turned && items[side] * tile[side] > 8;
            set(&format!("WG_{axis}"), items[side]);
            set(&format!("TILE_{axis}"), tile[side]);
            set(&format!("PAD_{letter}"), if is_padded { width(side) } else { 0 });
            set(&format!("PACK_{letter}"), (is_small && packs).into());
            set(&format!("TEST_{letter}"), (is_small && is_tested).into());
        }
        for (name, value) in [
            ("TENSOR", tensor.into()),
            ("DEPTH", depth),
            ("STAGES", stages),
            ("LOCAL_SPLIT", teams),
            ("GLOBAL_SPLIT", split),
            ("VECTOR", if tensor { 2 } else { width(self.large) }),
            ("LOAD", self.gpu.widest_loads[self.large]),
            ("EDGE", 2),
            // A user's constraints may name any parameter of the usual space.
            ("MAPPING", 1),
            ("WARP_M", 0),
            ("ORDER", 0),
            ("PREFETCH_LOCAL", 0),
            ("COPY_AFTER", 0),
        ] {
            set(name, value);
        }
        params
    }

    /// Estimates the time in clock cycles, with an H200's rates. Only the order matters.
    fn cycles(&self, candidate: Candidate) -> f64 {
        let Candidate { tiling, teams, depth, stages, split, packs } = candidate;
        let (Tiling { items, tile, tensor }, Gpu { gemm, device, turned, .. }) =
            (tiling, *self.gpu);
        let tiles = self.long.div_ceil(items[0] * tile[0]) as f64 * gemm.batch as f64;
        let [side, across, sums, items, depth, split, size, buffers] = [
            items[0] * tile[0],
            items[1] * tile[1],
            tile[0] * tile[1],
            items[0] * items[1] * teams,
            depth,
            split,
            gemm.input.size(),
            stages.max(2),
        ]
        .map(|count| count as f64);
        let (groups, share) =
            (tiles * split / f64::from(device.compute_units), gemm.k as f64 / split);
        let (registers, local_bytes) =
            (items * (sums + 48.0), buffers * depth * (side + across) * size);
        let resident = groups.min((65536.0 / registers).min(200e3 / local_bytes).floor());

        // Short runs of neighbours waste parts of each transfer, and few transfers leave gaps.
        let run_bytes = if turned[self.large] { depth } else { side } * size;
        let in_flight = resident * (buffers - 1.0) * depth * side * size;
        let bytes = groups * share * (side + across / 4.0) * size;
        let moving = bytes / 18.0 * (1.0 + 16.0 / run_bytes) * (40e3 / in_flight).max(1.0).sqrt();

        let reads = 3.0 * (tile[0] + tile[1]) as f64 + 40.0 * teams as f64 / depth;
        let fetched = depth * side / items;
        let rate =
            if tensor { 1024.0 } else { 128.0 / (1.0 + fetched / 64.0) / size.max(4.0) * 4.0 };
        let per_group = side * across * (share / rate * (1.0 + reads / sums) + teams as f64 / 2.0);
        let multiplying = groups.ceil() * per_group * (384.0 / (resident * items)).max(1.0).sqrt();

        let adding = if split > 1.0 { 8000.0 + groups * side * across / 4.0 } else { 0.0 };
        (moving.powi(3) + multiplying.powi(3)).cbrt() + adding + if packs { 4000.0 } else { 0.0 }
    }
}

fn pairs<'a>(first: &'a [usize], second: &'a [usize]) -> impl Iterator<Item = (usize, usize)> + 'a {
    first.iter().flat_map(move |&a| second.iter().map(move |&b| (a, b)))
}

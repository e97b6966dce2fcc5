//! The variants that a search tries: the layouts that the model likes best, in all their forms.
//!
//! A *layout* says how the work is divided, and the model ranks layouts. Its *forms* differ in how
//! they store results and use the cache, which only a timing can rank.

use std::collections::HashSet;

use super::model::{cycles, schedule};
use super::operands::Operands;
use super::variant::Variant;
use crate::library::gemm::problem::Gemm;
use crate::library::operation::{Params, Tuning};
use crate::model::device::Device;

/// The layouts in the space, and those of them that a search starts with.
const LAYOUTS: usize = 48;
const STARTING_LAYOUTS: usize = 24;
/// The blocks of a cluster along M, N and K. Only `wgmma` is fast enough to need more than two.
const CLUSTERS: [[usize; 3]; 11] = [
    [1, 1, 1],
    [2, 1, 1],
    [1, 2, 1],
    [2, 2, 1],
    [4, 1, 1],
    [1, 4, 1],
    [1, 1, 2],
    [1, 1, 4],
    [1, 1, 8],
    [2, 1, 2],
    [1, 2, 2],
];

pub(crate) fn tuning(gemm: &Gemm, device: &Device) -> Tuning {
    let given = Operands::new(gemm, device);
    let usual = Variant::resolve(&Params::new()).expect("the defaults are in range");
    let mut estimates = Vec::new();
    for tiling in tilings(&given, usual) {
        let operands = &given.swapped_if(tiling.swap);
        estimates.extend(layouts(operands, tiling).map(|own| (cycles(operands, &own), own)));
    }

    let (mut points, mut starts) = (Vec::new(), Vec::new());
    for (rank, layout) in best_and_varied(estimates).into_iter().enumerate() {
        let forms = forms(&given.swapped_if(layout.swap), layout);
        if rank < STARTING_LAYOUTS {
            starts.push(point(forms[0]));
        }
        points.extend(forms.into_iter().map(point));
    }
    // If nothing is valid, one variant is skipped with the reason.
    points.extend(points.is_empty().then(|| point(usual)));
    Tuning { points, starts, budget: 32, ..Tuning::default() }
}

/// The stages follow from the other parameters, so they are none of the search's.
fn point(variant: Variant) -> Params {
    let mut params = variant.params();
    params.remove("STAGES");
    params
}

/// Chooses layouts by their estimates. The model errs alike about layouts that are alike, so each
/// choice makes those that resemble it look slower.
fn best_and_varied(mut estimates: Vec<(f64, Variant)>) -> Vec<Variant> {
    let by_time = |a: &(f64, Variant), b: &(f64, Variant)| a.0.total_cmp(&b.0);
    estimates.sort_by(by_time);
    estimates.truncate(32 * LAYOUTS);
    let mut chosen = Vec::new();
    while chosen.len() < LAYOUTS && !estimates.is_empty() {
        let (_, best) = estimates.remove(0);
        for (estimate, other) in estimates.iter_mut().filter(|(_, own)| own.swap == best.swap) {
            let warps = |own: &Variant| (own.warps_m, own.warps_n, own.tile_n, own.blocks);
            let cluster = |own: &Variant| (own.cluster_m, own.cluster_n, own.cluster_k, own.split);
            let likenesses = [
                other.macro_tile() == best.macro_tile(),
                warps(other) == warps(&best),
                cluster(other) == cluster(&best),
            ];
            *estimate *= 1.01_f64.powi(likenesses.into_iter().map(i32::from).sum());
        }
        estimates.sort_by(by_time);
        chosen.push(best);
    }
    chosen
}

fn vary<T: Copy>(
    variants: Vec<Variant>,
    values: &[T],
    with: impl Fn(Variant, T) -> Variant,
) -> Vec<Variant> {
    let with = &with;
    let varied = |own| values.iter().map(move |value| with(own, *value));
    variants.into_iter().flat_map(varied).collect()
}

/// No, and also yes if it is worth trying.
fn choices(is_worth_trying: bool) -> &'static [bool] {
    if is_worth_trying { &[false, true] } else { &[false] }
}

/// The ways to divide a macro tile among warps.
fn tilings(operands: &Operands, usual: Variant) -> Vec<Variant> {
    let fine_steps = Vec::from_iter((8..=256).step_by(8));
    let [warps_m, warps_n, tiles_m, tiles_n]: [&[usize]; 4] = match operands.uses_wgmma {
        true => [&[1, 2], &[4, 8, 12], &fine_steps, &[16, 32, 48]],
        false => [&[1, 2, 4, 8], &[1, 2, 4, 8], &[8, 16, 32, 64], &[16, 32, 48, 64]],
    };
    let all = vary(vec![usual], warps_m, |own, warps_m| Variant { warps_m, ..own });
    let mut all = vary(all, warps_n, |own, warps_n| Variant { warps_n, ..own });
    all.retain(|own| [4, 8, 12].contains(&own.warps()));
    let all = vary(all, tiles_m, |own, tile_m| Variant { tile_m, ..own });
    let all = vary(all, tiles_n, |own, tile_n| Variant { tile_n, ..own });
    let all = vary(all, &[1, 2], |own, blocks| Variant { blocks, ..own });
    let swaps = choices(operands.can_swap() && operands.d.is_aligned());
    vary(all, swaps, |own, swap| Variant { swap, ..own })
}

/// A tiling's valid layouts, with each alignment, cluster and distinct split.
fn layouts(operands: &Operands, tiling: Variant) -> impl Iterator<Item = Variant> {
    let aligns = |factor: usize| {
        choices(!operands.factors[factor].is_aligned() && !operands.must_turn(factor))
    };
    let all = vary(vec![tiling], aligns(0), |own, align_a| Variant { align_a, ..own });
    let mut all = vary(all, aligns(1), |own, align_b| Variant { align_b, ..own });
    all.retain(|own| own.free_registers(operands).is_some());
    let clusters = if operands.uses_wgmma { &CLUSTERS[..] } else { &CLUSTERS[..3] };
    let all = vary(all, clusters, |own, [cluster_m, cluster_n, cluster_k]| Variant {
        cluster_m,
        cluster_n,
        cluster_k,
        ..own
    });
    let valid = all.into_iter().flat_map(|own| own.fitted(operands));
    valid.filter(|own| uses_every_block(operands, own)).flat_map(|own| {
        let splits = if own.cluster_k > 1 { &[1][..] } else { &[1, 2, 4, 8, 32] };
        let mut all = vary(vec![own], splits, |own, split| Variant { split, ..own });
        all.dedup_by_key(|own| schedule(operands, own));
        all
    })
}

/// Whether every block of the first cluster has some work.
fn uses_every_block(operands: &Operands, variant: &Variant) -> bool {
    let ([m, n], [rows, columns]) = (operands.sides, variant.macro_tile());
    (variant.cluster_m - 1) * rows <= m.saturating_sub(1)
        && (variant.cluster_n - 1) * columns <= n.saturating_sub(1)
        && variant.cluster_k <= operands.slabs().max(1)
}

/// A layout's forms, the most promising first.
fn forms(operands: &Operands, layout: Variant) -> Vec<Variant> {
    let has_rounds = layout.cluster_tiles(operands) > layout.launched_clusters(operands);
    let (rows, boxes) = layout.boxes(operands);
    let free = layout.free_registers(operands).unwrap_or(0);
    let held = match operands.uses_wgmma && has_rounds {
        true => (free / (rows * operands.gemm.output.size() / 8).max(1)).min(boxes),
        false => 0,
    };
    // A second buffer is worth less than a stage of the ring.
    let roomy = Variant { store_boxes: 2, ..layout }.fitted(operands).is_ok();
    let (first, second) = if roomy { (2, 1) } else { (1, 2) };
    let stores = [(first, held.min(boxes / 2)), (first, held), (first, 0), (second, held), (4, 0)];
    let all = vary(vec![layout], &stores, |own, (buffers, held_boxes)| Variant {
        store_boxes: boxes.min(buffers),
        held_boxes,
        stages: 0,
        ..own
    });
    let has_bands = has_rounds && layout.tile_counts(operands)[1] > 4;
    let mappings = if has_bands { &[layout.mapping, 2, 16][..] } else { &[layout.mapping] };
    let mut all = vary(all, mappings, |own, mapping| Variant { mapping, ..own });
    let mut seen = HashSet::new();
    all.retain(|own| own.fitted(operands).is_ok() && seen.insert(*own));
    all
}

//! The variants that a search tries: the tilings that the model likes best, in all their forms.

use std::collections::HashSet;

use super::model::{cycles, schedule};
use super::operands::Operands;
use super::variant::Variant;
use crate::library::gemm::problem::Gemm;
use crate::library::operation::{Params, Tuning};
use crate::model::device::Device;

const MOST_TILINGS: usize = 10;
const MOST_STARTS: usize = 16;

pub(crate) fn tuning(gemm: &Gemm, device: &Device) -> Tuning {
    let operands = &Operands::new(gemm, device);
    let usual = Variant::resolve(&Params::new()).expect("the defaults are in range");
    let ranked = |tiling| {
        let mut forms = Vec::from_iter(
            forms(operands, tiling).into_iter().map(|form| (cycles(operands, &form), form)),
        );
        forms.sort_by(|a, b| a.0.total_cmp(&b.0));
        Some(forms).filter(|forms| !forms.is_empty())
    };
    let mut tilings = Vec::from_iter(tilings(operands, usual).into_iter().filter_map(ranked));
    tilings.sort_by(|a, b| a[0].0.total_cmp(&b[0].0));
    tilings.truncate(MOST_TILINGS);

    // Each tiling starts in its best form, and in its best form with another cluster.
    let mut starts = Vec::new();
    for forms in &tilings {
        let clusters = |(_, own): &(f64, Variant)| (own.cluster_m, own.cluster_n);
        starts.extend(
            [Some(&forms[0]), forms.iter().find(|form| clusters(form) != clusters(&forms[0]))]
                .into_iter()
                .flatten(),
        );
    }
    starts.sort_by(|a: &&(f64, Variant), b| a.0.total_cmp(&b.0));
    let starts =
        Vec::from_iter(starts.into_iter().take(MOST_STARTS).map(|(_, start)| point(*start)));
    let with_mappings = |&(_, form): &(f64, Variant)| {
        let bands = gemm.n.div_ceil(form.cluster_n * form.macro_tile()[1]);
        let is_useful = move |mapping: &usize| {
            *mapping == usual.mapping
                || (bands > 4 && form.cluster_tiles(operands) > form.resident_clusters(operands))
        };
        [2, 8, 16]
            .into_iter()
            .filter(is_useful)
            .map(move |mapping| point(Variant { mapping, ..form }))
    };
    let mut points = Vec::from_iter(tilings.iter().flatten().flat_map(with_mappings));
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

/// The ways to divide a macro tile among warps.
fn tilings(operands: &Operands, usual: Variant) -> Vec<Variant> {
    let [warps_m, warps_n, tiles_m, tiles_n]: [&[usize]; 4] = match operands.uses_wgmma {
        true => {
            [&[1, 2], &[4, 8, 12], &[8, 16, 32, 64, 96, 128, 160, 192, 224, 256], &[16, 32, 48]]
        }
        false => [&[1, 2, 4, 8], &[1, 2, 4, 8], &[8, 16, 32, 64], &[16, 32, 48, 64]],
    };
    let all = vary(vec![usual], warps_m, |own, warps_m| Variant { warps_m, ..own });
    let all = vary(all, warps_n, |own, warps_n| Variant { warps_n, ..own });
    let all = vary(all, tiles_m, |own, tile_m| Variant { tile_m, ..own });
    let all = vary(all, tiles_n, |own, tile_n| Variant { tile_n, ..own });
    vary(all, &[1, 2], |own, blocks| Variant { blocks, ..own })
}

fn vary<T: Copy>(
    variants: Vec<Variant>,
    values: &[T],
    with: impl Fn(Variant, T) -> Variant,
) -> Vec<Variant> {
    variants
        .into_iter()
        .flat_map(|own| Vec::from_iter(values.iter().map(|value| with(own, *value))))
        .collect()
}

/// A tiling's valid variants, with each cluster, alignment, way of storing and distinct split.
fn forms(operands: &Operands, tiling: Variant) -> Vec<Variant> {
    let aligns = |factor: usize| {
        let is_loose = !operands.factors[factor].is_aligned() && !operands.must_turn(factor);
        &[false, true][..1 + usize::from(is_loose)]
    };
    let all = vary(vec![tiling], &[(1, 1), (2, 1), (1, 2)], |own, (cluster_m, cluster_n)| {
        Variant { cluster_m, cluster_n, ..own }
    });
    let all = vary(all, aligns(0), |own, align_a| Variant { align_a, ..own });
    let mut forms = Vec::new();
    for shaped in vary(all, aligns(1), |own, align_b| Variant { align_b, ..own }) {
        let Some(free) = shaped.free_registers(operands) else { continue };
        let (rows, boxes) = shaped.boxes(operands);
        let held = (free / (rows * operands.gemm.output.size() / 8).max(1)).min(boxes)
            * usize::from(operands.uses_wgmma);
        let mut stores = [(1, 0), (2, 0), (4, 0), (1, held), (2, held), (2, held.min(boxes / 2))]
            .map(|(buffers, held)| (boxes.min(buffers), held))
            .to_vec();
        stores.sort_unstable();
        stores.dedup();
        let (mut splits, mut schedules) = (vec![1, 2, 4, 8, 32], HashSet::new());
        splits.retain(|&split| schedules.insert(schedule(operands, &Variant { split, ..shaped })));
        let all = vary(vec![shaped], &stores, |own, (store_boxes, held_boxes)| Variant {
            store_boxes,
            held_boxes,
            ..own
        });
        forms.extend(
            vary(all, &splits, |own, split| Variant { split, ..own })
                .into_iter()
                .flat_map(|own| own.fitted(operands)),
        );
    }
    forms
}

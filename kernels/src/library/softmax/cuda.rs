//! Softmax in CUDA: its space, and its launches by the contract at the top of `softmax.cu`.

use super::problem::Softmax;
use crate::library::extent::Extent;
use crate::library::operation::{Params, Plan, Tuning};
use crate::library::parameters::{
    buffer, check_extent, check_group, int, launch, long, parameters, require, reserve,
};
use crate::model::device::Device;
use crate::model::element::Element;

const WARP: usize = 32;
/// The threads in a block of the space.
const LEAST_THREADS: usize = 128;
const MOST_THREADS: usize = 1024;
/// The elements in one load.
const VECTOR: usize = 4;
/// A block may fill half of a multiprocessor's registers with elements.
const MOST_HELD: usize = 32 << 10;

parameters!(Variant {
    team: usize = 64, 1..=1024;
    rows: usize = 1, 1..=1024;
    hold: usize = 4, 1..=32;
    cluster: usize = 1, 1..=16;
    split: bool = 0, 0..=1;
});

impl Variant {
    fn threads(&self) -> usize {
        self.team * self.rows
    }

    /// The elements of a row that one block keeps in registers.
    fn part(&self) -> usize {
        self.team * self.hold * VECTOR
    }

    fn check(&self, device: &Device) -> Result<(), String> {
        let Self { team, rows, cluster, split, .. } = *self;
        require!(team.is_power_of_two(), "TEAM is {team}, and must be a power of two");
        require!(self.threads().is_multiple_of(WARP), "{WARP} must divide TEAM times ROWS");
        check_group(device, self.threads(), 0)?;
        let held = rows * self.part();
        require!(
            held <= MOST_HELD,
            "a block would hold {held} elements, and the limit is {MOST_HELD}"
        );
        require!(
            cluster == 1 || device.compute_capability >= 90,
            "CLUSTER needs compute capability 9.0"
        );
        require!(cluster <= 8 || device.compute_capability == 90, "a CLUSTER above 8 needs Hopper");
        require!(cluster == 1 || !split, "CLUSTER and SPLIT exclude each other");
        require!(rows == 1 || (cluster == 1 && !split), "CLUSTER and SPLIT need ROWS 1");
        Ok(())
    }
}

pub(super) fn plan(
    softmax: &Softmax<impl Extent>,
    device: &Device,
    params: &Params,
) -> Result<Plan, String> {
    let (&Softmax { rows, width }, variant) = (softmax, Variant::resolve(params)?);
    variant.check(device)?;
    check_extent("the width", width)?;
    let (mut plan, threads) = (Plan::new("cuda/softmax.cu", variant.defines()), variant.threads());
    if variant.split {
        let parts = width.cdiv(variant.part());
        let blocks = rows.times(parts);
        reserve(&mut plan, device, "summaries", Element::F32, blocks.times(2))?;
        let arguments = [int(width), int(parts), buffer("x"), buffer("summaries"), buffer("y")];
        plan.launches.push(launch("softmax_survey", blocks, threads, arguments[..4].into())?);
        plan.launches.push(launch("softmax_finish", blocks, threads, arguments.into())?);
    } else {
        let clusters = if width.is(0) { width } else { rows.cdiv(variant.rows) };
        let arguments = vec![long(rows), int(width), buffer("x"), buffer("y")];
        plan.launches.push(launch("softmax", clusters.times(variant.cluster), threads, arguments)?);
    }
    Ok(plan.starting_early(device.compute_capability >= 90))
}

/// The space has the teams that are just large enough to hold a row. For a wide row it also has
/// teams that may hold only a part of it, and the ways to split it.
pub(super) fn tuning(softmax: &Softmax, device: &Device) -> Tuning {
    let alone = |team, hold, cluster, split| Variant { team, rows: 1, hold, cluster, split };
    let mut variants = Vec::new();
    for hold in [8, 16, 4, 2, 1] {
        for cluster in [1, 2, 4, 8, 16] {
            let team = softmax.width.div_ceil(VECTOR * hold * cluster).next_power_of_two();
            if team <= MOST_THREADS && (cluster == 1 || team >= LEAST_THREADS) {
                let rows = (LEAST_THREADS / team).max(1);
                variants.push(Variant { team, rows, hold, cluster, split: false });
            }
        }
    }
    if softmax.width > MOST_HELD {
        let partial = [(512, 8, 8), (512, 16, 8), (1024, 8, 1)];
        let partial = partial.map(|(team, hold, cluster)| alone(team, hold, cluster, false));
        let split = [(256, 4), (256, 8), (128, 2)].map(|(team, hold)| alone(team, hold, 1, true));
        variants.retain(|variant| !partial.contains(variant));
        variants.extend(partial.into_iter().chain(split));
    }
    variants.retain(|variant| variant.check(device).is_ok());
    let points = Vec::from_iter(variants.iter().map(Variant::params));
    Tuning { starts: points.clone(), budget: points.len(), points, ..Tuning::default() }
}

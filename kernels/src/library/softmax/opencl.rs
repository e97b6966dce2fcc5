//! Softmax in OpenCL: its parameters, its spaces and its launches.

use super::problem::Softmax;
use crate::library::extent::Extent;
use crate::library::operation::{Params, Plan, Tuning};
use crate::library::parameters::{
    buffer, check_extent, check_group, int, largest_group, launch, long, look_up, parameters,
    points, require, reserve,
};
use crate::model::device::{Device, DeviceKind};
use crate::model::element::Element;

/// From this width on, a row is worth two launches if its work-group would leave the device idle.
const WIDE: usize = 32 << 10;
/// The parameter that spreads each row over many work-groups. It chooses the source, and is no macro.
const SPLIT: &str = "SPLIT";

parameters!(Variant {
    team: usize = 64, 1..=1024;
    rows: usize = 1, 1..=1024;
    vector: usize = 4, 1..=16;
    hold: usize = 4, 0..=64;
    online: bool = 1, 0..=1;
});

impl Softmax {
    /// On a CPU each work-item takes one row, which stays in the cache between the kernel's passes
    /// over it.
    fn for_cpu(device: &Device) -> Tuning {
        let vector = i64::from(device.vector_width.clamp(4, 16).next_power_of_two());
        let params = [
            ("TEAM", vec![1]),
            ("ROWS", vec![1, 16]),
            ("VECTOR", vec![vector]),
            ("HOLD", vec![0, 2]),
            ("ONLINE", vec![0]),
        ];
        let starts = points(&params, &[[1, 1, vector, 0, 0], [1, 16, vector, 2, 0]]);
        Tuning {
            params: params.into(),
            constraints: Vec::new(),
            points: Vec::new(),
            starts,
            budget: 4,
        }
    }

    fn for_few_rows(device: &Device) -> Tuning {
        let teams =
            [64, 128, 256, 512].map(|team| team.min(1 << largest_group(device).max(1).ilog2()));
        let mut sizes = Vec::from(teams);
        sizes.dedup();
        let params =
            [(SPLIT, vec![1]), ("TEAM", sizes), ("VECTOR", vec![4]), ("HOLD", vec![1, 2, 4, 8])];
        let starts = points(&params, &[[1, teams[2], 4, 4]]);
        Tuning { params: params.into(), starts, budget: 16, ..Tuning::default() }
    }

    /// A team is the work-items that share a row. The search starts with teams that are just large
    /// enough to hold the row in their registers.
    fn for_gpu(&self, device: &Device) -> Tuning {
        let most = 1 << largest_group(device).clamp(1, 1024).ilog2();
        let up_to = |most: usize| (0..=most.ilog2()).map(|power| 1 << power).collect();
        let params = [
            ("TEAM", up_to(most)),
            ("ROWS", up_to(most.min(256))),
            ("VECTOR", vec![4]),
            ("HOLD", up_to(16)),
            ("ONLINE", vec![1]),
        ];
        let start = |hold: usize| {
            let team = self.width.div_ceil(4 * hold).min(most).next_power_of_two();
            [team, (most.min(128) / team).max(1), 4, hold, 1].map(|value| value as i64)
        };
        let holds = if self.width < 512 { [1, 2, 4, 8] } else { [4, 8, 2, 16] };
        let starts = points(&params, &holds.map(start));
        let constraints = vec![format!("{} <= TEAM * ROWS <= {most}", most.min(64))];
        Tuning { params: params.into(), constraints, points: Vec::new(), starts, budget: 16 }
    }

    pub(super) fn opencl_tuning(&self, device: &Device) -> Tuning {
        match device.kind {
            DeviceKind::Cpu => Self::for_cpu(device),
            _ if self.rows < device.compute_units as usize && self.width >= WIDE => {
                Self::for_few_rows(device)
            }
            _ => self.for_gpu(device),
        }
    }
}

impl<S: Extent> Softmax<S> {
    fn plan_split(&self, device: &Device, variant: &Variant) -> Result<Plan, String> {
        let Variant { team, rows, vector, hold, .. } = *variant;
        require!(rows == 1 && hold > 0, "SPLIT needs ROWS 1, and a HOLD above 0");
        let (mut plan, parts) = (
            Plan::new("softmax_split.cl", variant.defines()),
            self.width.cdiv(team * vector * hold),
        );
        let groups = self.rows.times(parts);
        reserve(&mut plan, device, "surveys", Element::F32, groups.times(2))?;
        let arguments = [int(self.width), int(parts), buffer("x"), buffer("surveys"), buffer("y")];
        plan.launches.push(launch("softmax_survey", groups, team, arguments[..4].into())?);
        plan.launches.push(launch("softmax_finish", groups, team, arguments.into())?);
        Ok(plan)
    }

    pub(super) fn opencl_plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        let mut params = params.clone();
        let is_split: bool = look_up(&params, SPLIT, 0, 0..=1)?;
        params.remove(SPLIT);
        let variant = Variant::resolve(&params)?;
        let Variant { team, rows, vector, .. } = variant;
        require!(team.is_power_of_two(), "TEAM is {team}, and must be a power of two");
        require!(vector.is_power_of_two(), "VECTOR is {vector}, and must be 1, 2, 4, 8 or 16");
        check_extent("the width", self.width)?;
        let shared = if team > 1 { rows * (team + team.min(16)) } else { 0 };
        check_group(device, team * rows, 4 * shared as u64)?;
        let held = team * rows * vector * variant.hold;
        require!(
            held <= 1 << 16,
            "a work-group would hold {held} elements, and the limit is 65536"
        );

        if is_split {
            return self.plan_split(device, &variant);
        }
        let groups = if self.width.is(0) { self.width } else { self.rows.cdiv(rows) };
        let arguments = vec![long(self.rows), int(self.width), buffer("x"), buffer("y")];
        Ok(Plan {
            launches: vec![launch("softmax", groups, team * rows, arguments)?],
            ..Plan::new("softmax.cl", variant.defines())
        })
    }
}

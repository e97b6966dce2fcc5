//! Softmax of each row of a matrix.

use super::operation::{Operand, Operation, Params, Plan, Tuning};
use super::parameters::{
    buffer, check_extent, check_group, int, largest_group, launch, long, look_up, parameters,
    points, require, reserve,
};
use crate::model::argument::{Access, Layout};
use crate::model::device::{Device, DeviceKind};
use crate::model::element::Element;
use crate::model::tolerance::Tolerance;

/// `y = exp(x - max) / sum` along each row of a row-major `f32` matrix. The operands are `x` and `y`.
///
/// An element of `-inf` gives 0, even in a row that holds nothing else. Elements of `+inf` share
/// the whole weight equally. A NaN makes its whole row NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Softmax {
    /// The number of rows.
    pub rows: usize,
    /// The number of elements in each row.
    pub width: usize,
}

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

    fn plan_split(&self, device: &Device, variant: &Variant) -> Result<Plan, String> {
        let Variant { team, rows, vector, hold, .. } = *variant;
        require!(rows == 1 && hold > 0, "SPLIT needs ROWS 1, and a HOLD above 0");
        let (mut plan, parts) = (
            Plan::new("softmax_split.cl", variant.defines()),
            self.width.div_ceil(team * vector * hold),
        );
        let groups = self.rows.saturating_mul(parts);
        reserve(&mut plan, device, "surveys", Element::F32, groups.saturating_mul(2))?;
        let arguments = [int(self.width), int(parts), buffer("x"), buffer("surveys"), buffer("y")];
        plan.launches.push(launch("softmax_survey", groups, team, arguments[..4].into())?);
        plan.launches.push(launch("softmax_finish", groups, team, arguments.into())?);
        Ok(plan)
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
}

impl Operation for Softmax {
    fn describe(&self) -> String {
        format!("softmax f32, {} rows of {}", self.rows, self.width)
    }

    fn operands(&self) -> Vec<Operand> {
        let layout = Layout::dense(&[self.rows, self.width]);
        [("x", Access::In), ("y", Access::Out)]
            .map(|(name, access)| Operand {
                name,
                element: Element::F32,
                layout: layout.clone(),
                access,
            })
            .into()
    }

    fn tuning(&self, device: &Device) -> Tuning {
        match device.kind {
            DeviceKind::Cpu => Self::for_cpu(device),
            _ if self.rows < device.compute_units as usize && self.width >= WIDE => {
                Self::for_few_rows(device)
            }
            _ => self.for_gpu(device),
        }
    }

    fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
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
        let groups = if self.width == 0 { 0 } else { self.rows.div_ceil(rows) };
        let arguments = vec![long(self.rows), int(self.width), buffer("x"), buffer("y")];
        Ok(Plan {
            launches: vec![launch("softmax", groups, team * rows, arguments)?],
            ..Plan::new("softmax.cl", variant.defines())
        })
    }

    fn reference(&self, inputs: &[&[u8]], step: usize) -> (Element, Vec<u8>) {
        let (width, step) = (self.width, step.max(1));
        let rows = inputs[0].chunks_exact(4 * width.max(1)).enumerate();
        let wanted = rows.flat_map(|(index, row)| {
            let first = (index * width).next_multiple_of(step) - index * width;
            let row = if first < width { normalise(row) } else { Vec::new() };
            row.into_iter().skip(first).step_by(step)
        });
        (Element::F32, Element::F32.encode(wanted))
    }

    /// The first term of `rtol` covers the rounding of `x - max`, and the second covers the
    /// rounding of the sum.
    fn tolerance(&self, _: &[f64]) -> Tolerance {
        let rtol = 2e-5 + self.width as f64 * f64::from(f32::EPSILON) / 8.0;
        Tolerance::Close { atol: f32::MIN_POSITIVE.into(), rtol }
    }

    fn rate(&self) -> (&'static str, f64) {
        ("GB/s", 8e-9 * self.rows as f64 * self.width as f64)
    }
}

fn normalise(row: &[u8]) -> Vec<f64> {
    let top = Element::F32.decode(row).fold(f64::MIN, f64::max);
    let weigh = |x: f64| if x == top { 1.0 } else { (x - top).exp() };
    let weights: Vec<_> = Element::F32.decode(row).map(weigh).collect();
    let sum: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| if sum == 0.0 { 0.0 } else { weight / sum }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference(width: usize, x: &[f64], step: usize) -> Vec<f64> {
        let softmax = Softmax { rows: x.len() / width, width };
        let (element, y) = softmax.reference(&[&Element::F32.encode(x.iter().copied())], step);
        element.decode(&y).collect()
    }

    #[test]
    fn the_reference_survives_extremes() {
        let inf = f64::INFINITY;
        let x = [3e38, 3e38, -inf, 7.0, -inf, -inf, inf, 1.0];
        assert_eq!(reference(2, &x, 1), [0.5, 0.5, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0]);
        assert!((reference(2, &[1000.0, 1001.0], 1)[0] - 0.268_941_42).abs() < 1e-7);
    }

    #[test]
    fn a_step_picks_from_the_whole_answer() {
        let x: Vec<_> = (0..35).map(|index| f64::from(index * index % 11)).collect();
        for step in [2, 5, 12] {
            let picked: Vec<_> = reference(5, &x, 1).into_iter().step_by(step).collect();
            assert_eq!(reference(5, &x, step), picked);
        }
    }
}

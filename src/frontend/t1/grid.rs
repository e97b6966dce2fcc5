//! The sizes of a T1 kernel's launch, which KTT and Kernel Tuner read from different keys.

use anyhow::Result;
use graphrun_tune::Value;

use super::schema::{Kernel, SizeType, Sizes};
use crate::input::document::Place;
use crate::input::formula::{Formula, Scope};

pub const AXES: [&str; 3] = ["x", "y", "z"];

pub struct Grid([Axis; 3]);

struct Axis {
    local: Formula,
    extent: Formula,
    meaning: Extent,
}

enum Extent {
    WorkItems,
    Groups,
    /// The extent counts elements of the problem. One work-group covers the product of these
    /// divisors, or its own size if there are none.
    Problem(Vec<Formula>),
}

impl Grid {
    /// Reads the sizes. `known` lists the names that formulas may use, and `problem` is the value
    /// of `ProblemSize`.
    pub fn new(
        kernel: &Kernel,
        problem: Option<&Value>,
        known: &[String],
        place: &Place,
    ) -> Result<Self> {
        let formula = |value: Option<&Value>, place| {
            Formula::of(value.unwrap_or(&Value::Int(1)), place)?.knowing(known)
        };
        let divisors = [&kernel.grid_div_x, &kernel.grid_div_y, &kernel.grid_div_z]
            .map(|list| list.as_deref().unwrap_or_default());
        // Kernel Tuner never reads `GlobalSize` or `LocalSize`, so files written for it have wrong ones.
        let axis = |index: usize| -> Result<Axis> {
            let letter = AXES[index].to_uppercase();
            let stated = |sizes: &Sizes, key| {
                formula(
                    [Some(&sizes.x), sizes.y.as_ref(), sizes.z.as_ref()][index],
                    place.at(key).at(&letter),
                )
            };
            let block_size = format!("block_size_{}", AXES[index]);
            let local = match problem {
                Some(_) if known.contains(&block_size) => {
                    Formula::parse(&block_size, place.at("LocalSize"))?
                }
                _ => stated(&kernel.local_size, "LocalSize")?,
            };
            let Some(problem) = problem else {
                let meaning = match kernel.global_size_type {
                    Some(SizeType::Cuda | SizeType::Vulkan) => Extent::Groups,
                    _ => Extent::WorkItems,
                };
                return Ok(Axis {
                    local,
                    extent: stated(&kernel.global_size, "GlobalSize")?,
                    meaning,
                });
            };
            let extents = if let Value::List(extents) = problem {
                extents
            } else {
                std::slice::from_ref(problem)
            };
            let divisor = |(position, divisor)| {
                formula(Some(divisor), place.at(format!("GridDiv{letter}")).at(position))
            };
            let meaning = Extent::Problem(
                divisors[index].iter().enumerate().map(divisor).collect::<Result<_>>()?,
            );
            Ok(Axis {
                local,
                extent: formula(extents.get(index), place.at("ProblemSize").at(index))?,
                meaning,
            })
        };
        Ok(Self([axis(0)?, axis(1)?, axis(2)?]))
    }

    /// The global and the local size along each axis, in work-items.
    pub fn sizes(&self, scope: &Scope) -> Result<Vec<(usize, usize)>> {
        self.0.iter().map(|axis| axis.sizes(scope)).collect()
    }
}

impl Axis {
    fn sizes(&self, scope: &Scope) -> Result<(usize, usize)> {
        let positive = |formula: &Formula| match formula.size(scope)? {
            0 => Err(formula.error(scope, "this size must be at least 1, but is 0")),
            size => Ok(size),
        };
        let (local, extent) = (positive(&self.local)?, positive(&self.extent)?);
        let groups = match &self.meaning {
            Extent::WorkItems => return Ok((extent, local)),
            Extent::Groups => extent,
            Extent::Problem(divisors) if divisors.is_empty() => extent.div_ceil(local),
            Extent::Problem(divisors) => divisors.iter().try_fold(extent, |left, divisor| {
                positive(divisor).map(|divisor| left.div_ceil(divisor))
            })?,
        };
        let global = groups
            .checked_mul(local)
            .ok_or_else(|| self.extent.error(scope, "this makes more than 2^64 work-items"))?;
        Ok((global, local))
    }
}

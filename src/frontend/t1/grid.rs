//! The sizes of a T1 kernel's launch, which KTT and Kernel Tuner read from different keys.

use anyhow::Result;
use graphrun_tune::Value;

use super::fill::DataReader;
use super::schema::{Kernel, MemoryType, PROBLEM_SIZE, SizeType, Sizes};
use crate::input::{Formula, Place, Scope, Values};
use crate::targets::kernel::{BuildSpec, LaunchSpec, Passed};

const AXES: [&str; 3] = ["x", "y", "z"];

/// The global and the local size along each of the three axes.
pub struct Grid(Vec<(Formula, Formula)>);

impl Grid {
    pub fn new(
        kernel: &Kernel,
        problem: &Values,
        reader: &DataReader,
        place: &Place,
    ) -> Result<Self> {
        let size = |value: Option<&Value>, place: Place| {
            let formula = reader.formula(value.unwrap_or(&Value::Int(1)), place.clone())?;
            match formula.size(&Scope::default().with(problem)) {
                Ok(0) => Err(place.error("this size must be at least 1, but is 0")),
                _ => Ok(formula),
            }
        };
        let axis = |(index, axis): (usize, &&str)| {
            let letter = axis.to_uppercase();
            let stated = |Sizes { x, y, z }: &Sizes, key| {
                size([Some(x), y.as_ref(), z.as_ref()][index], place.at(key).at(&letter))
            };
            let extents = match problem.get(PROBLEM_SIZE) {
                Some(Value::List(extents)) => extents,
                Some(extent) => std::slice::from_ref(extent),
                None => {
                    let local = stated(&kernel.local_size, "LocalSize")?;
                    return Ok((stated(&kernel.global_size, "GlobalSize")?, local));
                }
            };
            // Kernel Tuner never reads `GlobalSize` or `LocalSize`, so files written for it have wrong ones.
            let block_size = format!("block_size_{axis}");
            let local = match reader.scope.get(&block_size) {
                Some(_) => Formula::parse(&block_size, place.at("LocalSize"))?,
                None => stated(&kernel.local_size, "LocalSize")?,
            };
            // One work-group covers the product of the divisors, or its own size if there are none.
            let listed = [&kernel.grid_div_x, &kernel.grid_div_y, &kernel.grid_div_z][index];
            let mut divisors = Vec::new();
            for (at, divisor) in listed.iter().flatten().enumerate() {
                let divisor = size(Some(divisor), place.at(format!("GridDiv{letter}")).at(at))?;
                divisors.push(format!("({})", divisor.text()));
            }
            let covered =
                if divisors.is_empty() { local.text().into() } else { divisors.join(" * ") };
            let extent = size(extents.get(index), place.at(PROBLEM_SIZE).at(index))?;
            let groups = format!("cdiv({}, {covered})", extent.text());
            Ok((Formula::parse(&groups, extent.place().clone())?, local))
        };
        AXES.iter().enumerate().map(axis).collect::<Result<_>>().map(Self)
    }

    /// The macros that Kernel Tuner defines besides the parameters.
    pub fn implied_macros(&self, place: &Place) -> Result<Vec<(String, Formula)>> {
        let mut macros = Vec::new();
        for (axis, (groups, local)) in AXES.iter().zip(&self.0) {
            for (name, size) in [("grid_size", groups), ("block_size", local)] {
                let whole = Formula::parse(&format!("int({})", size.text()), size.place().clone())?;
                macros.push((format!("{name}_{axis}"), whole));
            }
        }
        macros.push(("kernel_tuner".into(), Formula::parse("1", place.clone())?));
        Ok(macros)
    }

    /// The kernel's launch, without the last axes that have one work-item in every variant.
    pub fn launch(&self, kernel: &Kernel, place: &Place) -> Result<LaunchSpec> {
        let is_one = |size: &Formula| size.size(&Scope::default()).is_ok_and(|size| size == 1);
        let last = self.0.iter().rposition(|(global, local)| !is_one(global) || !is_one(local));
        let (size, local) = self.0[..=last.unwrap_or(0)].iter().cloned().unzip();
        let shared = kernel.shared_memory.filter(|bytes| {
            *bytes > 0.0 && !kernel.language().unwrap_or_default().features().passes_local_memory
        });
        let shared =
            shared.map(|bytes| Formula::of(&Value::Int(bytes as i64), place.at("SharedMemory")));
        let is_passed = |at: &usize| kernel.arguments[*at].memory_type != MemoryType::Symbol;
        // As in KTT, a file that does not say follows the custom of its language.
        let counts_groups = match &kernel.global_size_type {
            Some(stated) => matches!(stated, SizeType::Cuda | SizeType::Vulkan),
            None => kernel.language().unwrap_or_default().features().counts_blocks,
        };
        Ok(LaunchSpec {
            entry: kernel.kernel_name.clone(),
            size,
            counts_groups: kernel.problem_size.is_some() || counts_groups,
            local: Some(local),
            shared_bytes: shared.transpose()?,
            cluster: None,
            is_cooperative: false,
            is_timed: true,
            passes_all: false,
            args: (0..kernel.arguments.len()).filter(is_passed).map(Passed::Declared).collect(),
            source: Vec::new(),
            build: BuildSpec::default(),
        })
    }
}

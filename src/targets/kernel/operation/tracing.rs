//! Plans an operation for sizes that carry formulas, which is how a variant is shipped.

use std::sync::Arc;

use graphrun_kernels::library::{
    Contraction, Extent, Gemm, Operation, Params, Plan, Traced, trace,
};
use graphrun_kernels::{ArgumentTerms, Device, Step};

use crate::targets::kernel::model::{LaunchPlan, OpenVariables, Work};

/// Gives a problem its numbers, so that one piece of code describes it for a sweep and for shipping.
pub trait Numbers {
    type Size: Extent;

    fn size(&self, variable: &str, value: usize) -> Self::Size;

    fn real(&self, variable: &str, value: f64) -> <Self::Size as Extent>::Real;
}

/// The numbers as they are.
pub struct Plain;

impl Numbers for Plain {
    type Size = usize;

    fn size(&self, _variable: &str, value: usize) -> usize {
        value
    }

    fn real(&self, _variable: &str, value: f64) -> f64 {
        value
    }
}

impl Numbers for OpenVariables {
    type Size = Traced;

    fn size(&self, variable: &str, value: usize) -> Traced {
        self.get(variable).map_or(value.into(), |term| Traced::new(value, term.clone().whole()))
    }

    fn real(&self, variable: &str, value: f64) -> Traced<f64> {
        self.get(variable).map_or(value.into(), |term| Traced::new(value, term.clone().real()))
    }
}

/// GEMM itself if its kernel can read the operands as they are, and else a contraction.
pub enum Product<S: Extent> {
    Direct(Box<Gemm<S>>),
    Gathered(Box<Contraction<S>>),
}

impl<S: Extent> Product<S> {
    pub fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        match self {
            Self::Direct(gemm) => gemm.plan(device, params),
            Self::Gathered(contraction) => contraction.plan(device, params),
        }
    }
}

impl Product<usize> {
    pub fn operation(self) -> Arc<dyn Operation> {
        match self {
            Self::Direct(gemm) => Arc::new(*gemm),
            Self::Gathered(contraction) => Arc::new(*contraction),
        }
    }
}

/// The plan of a variant whose `work` is at hand. `planning` makes the traced numbers, adds the
/// application's buffers, and returns the library's plan. `callers` has the application's name of
/// each buffer that the library calls otherwise.
pub fn traced_plan(
    work: &Work,
    device: &Device,
    callers: &[(&str, &str)],
    planning: impl FnOnce(&mut LaunchPlan) -> Option<Plan>,
) -> Option<LaunchPlan> {
    let mut plan = LaunchPlan::default();
    let (traced, conditions) = trace(|| planning(&mut plan));
    conditions.into_iter().for_each(|condition| plan.require(condition));
    let Plan { scratch, counters, launches, .. } = traced?;
    for (name, element, length) in scratch {
        plan.steps.push(Step::Scratch { buffer: name.into(), bytes: length * element.size() });
    }
    for (name, length) in counters {
        let bytes = length * size_of::<u32>();
        plan.steps.push(Step::Scratch { buffer: name.into(), bytes: bytes.clone() });
        plan.steps.push(Step::Fill { buffer: name.into(), bytes, pattern: vec![0; 4] });
    }
    for (mut launch, now) in launches.into_iter().zip(&work.launches) {
        for argument in &mut launch.arguments {
            let name = match argument {
                ArgumentTerms::Buffer(name) => name,
                ArgumentTerms::TensorMap(map) => &mut map.buffer,
                _ => continue,
            };
            if let Some((_, caller)) = callers.iter().find(|(library, _)| library == name) {
                *name = (*caller).into();
            }
        }
        plan.add_launch(launch, now, device);
    }
    Some(plan)
}

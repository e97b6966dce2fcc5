//! Translates a manifest's variables and row-major arrays into an operation of the library.

use std::sync::Arc;

use anyhow::{Result, ensure};
use graphrun_kernels::library::{Dilate, Extent, Gemm, Operation, Params, Shape, Softmax};
use graphrun_kernels::{Access, Device, Element, Language};

use super::arguments::{InputArrays, OperationArguments};
use super::tracing::{Numbers, Plain, traced_plan};
use super::{OperationProblem, gemm};
use crate::input::{Format, OperationName, Scope, Values};
use crate::sweep::Data;
use crate::targets::kernel::model::{LaunchPlan, OpenVariables, Work};

impl OperationName {
    /// The variables that can be left out when the inputs' shapes give them.
    pub fn sizes(self) -> &'static [&'static str] {
        match self {
            Self::Gemm => &["m", "n", "k"],
            Self::Softmax => &["rows", "width"],
            Self::Dilate => &["height", "width"],
        }
    }

    pub fn variables(self) -> Vec<&'static str> {
        let others: &[_] = match self {
            Self::Gemm => &[
                "batch",
                "type",
                "output_type",
                "alpha",
                "beta",
                "transpose_a",
                "transpose_b",
                "conjugate_a",
                "conjugate_b",
                "scaling_a",
                "scaling_b",
                "fast_sums",
            ],
            Self::Softmax => &[],
            Self::Dilate => &["shape", "size"],
        };
        [self.sizes(), others, &["seed"]].concat()
    }

    pub fn parameters(self, language: Language) -> Vec<String> {
        match self {
            Self::Gemm => Gemm::parameter_names(language),
            Self::Softmax => Softmax::parameter_names(language),
            Self::Dilate => Dilate::parameter_names(),
        }
    }

    pub fn inputs(self) -> &'static [&'static str] {
        match self {
            Self::Gemm => &["a", "b", "c", "scale_a", "scale_b"],
            Self::Softmax => &["x"],
            Self::Dilate => &["image"],
        }
    }

    pub fn output(self) -> &'static str {
        match self {
            Self::Gemm => "d",
            Self::Softmax => "y",
            Self::Dilate => "out",
        }
    }

    /// The name of the operation's own metric.
    pub fn rate(self) -> &'static str {
        if self == Self::Gemm { "GFLOP/s" } else { "GB/s" }
    }

    /// The problem that variables and inputs describe. Sizes that follow from the inputs are added
    /// to `vars`, and the inputs that are not given are random.
    pub fn instantiate(
        self,
        vars: &mut Values,
        inputs: &InputArrays,
        language: Language,
    ) -> Result<OperationProblem> {
        let given = &mut OperationArguments::new(vars, inputs);
        let instance = match self {
            Self::Gemm => gemm::instantiate(given, language)?,
            Self::Softmax => with_inputs(Arc::new(softmax(given, &Plain)?), given)?,
            Self::Dilate => {
                let mut instance = with_inputs(Arc::new(dilate(given, &Plain)?), given)?;
                instance.buffers.iter_mut().for_each(|slot| slot.format = Format::Png);
                instance
            }
        };
        Ok(OperationProblem { defaults: given.defaults.take(), ..instance })
    }

    /// A variant's `work` as formulas over the `open` variables.
    pub(super) fn launch_plan(
        self,
        mut vars: Values,
        (device, params): (&Device, &Params),
        work: &Work,
        open: &OpenVariables,
    ) -> Option<LaunchPlan> {
        // Without a `beta`, the kernel never reads C.
        let addend = ("c", if vars.contains_key("beta") { "c" } else { "d" });
        let callers = [&gemm::USERS_NAMES[..], &[addend]].concat();
        let (scope, no_inputs) = (Scope::default().with(&vars), InputArrays::new());
        let given = &mut OperationArguments::new(&mut vars, &no_inputs);
        traced_plan(work, device, &callers, |plan| {
            let (element, shape, traced) = match self {
                Self::Gemm => return gemm::traced(given, open, plan, (device, params)).ok()?,
                Self::Softmax => {
                    let softmax = softmax(given, open).ok()?;
                    (Element::F32, [softmax.rows, softmax.width], softmax.plan(device, params))
                }
                Self::Dilate => {
                    plan.keep(["size"], &scope, open);
                    let dilate = dilate(given, open).ok()?;
                    (Element::U8, [dilate.height, dilate.width], dilate.plan(device, params))
                }
            };
            for (name, access) in [(self.inputs()[0], Access::In), (self.output(), Access::Out)] {
                plan.add_buffer(name, &element.into(), shape.map(Extent::term).into(), access);
            }
            traced.ok()
        })
    }
}

fn softmax<N: Numbers>(given: &mut OperationArguments, numbers: &N) -> Result<Softmax<N::Size>> {
    given.take_sizes_from("x", Element::F32.into(), &["rows", "width"])?;
    let [rows, width] = given.sizes(["rows", "width"])?;
    Ok(Softmax { rows: numbers.size("rows", rows), width: numbers.size("width", width) })
}

fn dilate<N: Numbers>(given: &mut OperationArguments, numbers: &N) -> Result<Dilate<N::Size>> {
    given.take_sizes_from("image", Element::U8.into(), &["height", "width"])?;
    let ([height, width], size) =
        (given.sizes(["height", "width"])?, given.get("size", 5_u32)? as usize);
    ensure!(size % 2 == 1, "`size` is {size}, and must be odd");
    let (width, height) = (numbers.size("width", width), numbers.size("height", height));
    Ok(Dilate { width, height, size, shape: given.get("shape", Shape::Ellipse)? })
}

/// An operation on the user's inputs, and on random data where there are none.
fn with_inputs(
    operation: Arc<dyn Operation>,
    given: &OperationArguments,
) -> Result<OperationProblem> {
    let seed = given.get("seed", 0)?;
    OperationProblem::new(operation, |operand| {
        let random = || Data::random(operand.element, operand.layout.span(), seed, operand.name);
        Ok(Some(given.fitted.get(operand.name).cloned().unwrap_or_else(random)))
    })
}

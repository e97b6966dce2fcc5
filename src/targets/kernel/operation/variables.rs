//! Translates a manifest's variables and row-major arrays into an operation of the library.

use std::sync::Arc;

use anyhow::{Result, ensure};
use graphrun_kernels::library::{Dilate, Operation, Softmax};
use graphrun_kernels::{Element, Language};

use super::arguments::{InputArrays, OperationArguments};
use super::{OperationProblem, gemm};
use crate::input::{Format, OperationName, Values};
use crate::sweep::Data;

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
            ],
            Self::Softmax => &[],
            Self::Dilate => &["shape", "size"],
        };
        [self.sizes(), others, &["seed"]].concat()
    }

    pub fn inputs(self) -> &'static [&'static str] {
        match self {
            Self::Gemm => &["a", "b", "c"],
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
        let mut given = OperationArguments { vars, inputs };
        let operation: Arc<dyn Operation> = match self {
            Self::Gemm => return gemm::instantiate(&mut given, language),
            Self::Softmax => {
                given.take_sizes_from("x", Element::F32.into(), &["rows", "width"])?;
                let [rows, width] = given.sizes(["rows", "width"])?;
                Arc::new(Softmax { rows, width })
            }
            Self::Dilate => {
                given.take_sizes_from("image", Element::U8.into(), &["height", "width"])?;
                let ([height, width], size) =
                    (given.sizes(["height", "width"])?, given.get("size", 5_u32)? as usize);
                ensure!(size % 2 == 1, "`size` is {size}, and must be odd");
                Arc::new(Dilate {
                    width,
                    height,
                    size,
                    shape: given.get("shape", graphrun_kernels::library::Shape::Ellipse)?,
                })
            }
        };
        let seed = given.get("seed", 0)?;
        let mut instance = OperationProblem::new(operation, |operand| {
            let random =
                || Data::random(operand.element, operand.layout.span(), seed, operand.name);
            Ok(Some(inputs.get(operand.name).cloned().unwrap_or_else(random)))
        })?;
        if self == Self::Dilate {
            instance.buffers.iter_mut().for_each(|slot| slot.format = Format::Png);
        }
        Ok(instance)
    }
}

//! Translates a manifest's variables and row-major arrays into an operation of the library.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use graphrun_kernels::Element;
use graphrun_kernels::library::{Dilate, Gemm, MOST_EXTENT, Operation, Softmax};
use graphrun_tune::Value;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::OperationProblem;
use crate::input::array::Format;
use crate::input::operation::OperationName;
use crate::input::values::Values;
use crate::targets::kernel::model::Data;

/// The product of a problem's extents must stay below this limit, so that no size overflows.
const MOST_ELEMENTS: f64 = 1e15;

/// The user's arrays, by the name of the input.
pub type InputArrays = IndexMap<String, Arc<Data>>;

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
            Self::Gemm => {
                &["batch", "type", "output_type", "alpha", "beta", "transpose_a", "transpose_b"]
            }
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
    pub fn instantiate(self, vars: &mut Values, inputs: &InputArrays) -> Result<OperationProblem> {
        let mut given = OperationArguments { vars, inputs };
        let operation: Arc<dyn Operation> = match self {
            Self::Gemm => Arc::new(given.gemm()?),
            Self::Softmax => {
                given.take_sizes_from("x", Element::F32, &["rows", "width"])?;
                let [rows, width] = given.sizes(["rows", "width"])?;
                Arc::new(Softmax { rows, width })
            }
            Self::Dilate => {
                given.take_sizes_from("image", Element::U8, &["height", "width"])?;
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
        let (seed, reads_c) = (given.get("seed", 0)?, given.get("beta", 0.0)? != 0.0);
        let mut instance = OperationProblem::new(operation, |operand| {
            let name = match (self, operand.name) {
                (Self::Gemm, "a") => "b",
                (Self::Gemm, "b") => "a",
                (Self::Gemm, "c") if !reads_c && !inputs.contains_key("c") => return Ok(None),
                (_, name) => name,
            };
            Ok(Some(inputs.get(name).cloned().unwrap_or_else(|| {
                Data::random(operand.element, operand.layout.span(), seed, name)
            })))
        })?;
        if self == Self::Dilate {
            instance.buffers.iter_mut().for_each(|slot| slot.format = Format::Png);
        }
        Ok(instance)
    }
}

struct OperationArguments<'a> {
    vars: &'a mut Values,
    inputs: &'a InputArrays,
}

impl OperationArguments<'_> {
    fn get<T: DeserializeOwned>(&self, name: &str, default: T) -> Result<T> {
        let Some(value) = self.vars.get(name) else { return Ok(default) };
        serde_json::from_value(serde_json::to_value(value)?)
            .map_err(|error| anyhow!("`{name}` cannot be {}: {error}", value.repr()))
    }

    fn sizes<const N: usize>(&self, names: [&str; N]) -> Result<[usize; N]> {
        let mut sizes = [0; N];
        for (size, name) in sizes.iter_mut().zip(names) {
            *size = self.get(name, None)?.with_context(|| {
                format!(
                    "the size `{name}` is missing; give it in `vars`, or give arrays in `inputs`"
                )
            })?;
            ensure!(
                *size <= MOST_EXTENT,
                "`{name}` is {size}, and the largest extent is {MOST_EXTENT}"
            );
        }
        ensure!(
            sizes.iter().map(|&size| size as f64).product::<f64>() < MOST_ELEMENTS,
            "the sizes {names:?} = {sizes:?} are beyond any device"
        );
        Ok(sizes)
    }

    /// If the user has given this input, sets the variables named in `axes` from its shape.
    fn take_sizes_from(&mut self, input: &str, element: Element, axes: &[&str]) -> Result<()> {
        let Some(array) = self.inputs.get(input).and_then(|data| data.as_given()) else {
            return Ok(());
        };
        let has = format!("the input `{input}` holds {}", array.describe());
        ensure!(
            array.element == element.into() && array.shape.len() == axes.len(),
            "{has}, but must be {element} [{}]",
            axes.join(", ")
        );
        for (&name, &extent) in axes.iter().zip(&array.shape) {
            let known = self.vars.entry(name.into()).or_insert(Value::Int(extent as i64));
            if known.as_i64() != Some(extent as i64) {
                bail!(
                    "{has}, which makes its shape [{}] disagree with {name} = {known}",
                    axes.join(", ")
                );
            }
        }
        Ok(())
    }

    /// Row-major `A B` is column-major `B A`, so the library gets the factors swapped.
    fn gemm(&mut self) -> Result<Gemm> {
        let first =
            |names: &[&str]| names.iter().find_map(|name| self.inputs.get(*name)?.as_given());
        let input = self.get(
            "type",
            first(&["a", "b"]).and_then(|array| array.element.as_number()).unwrap_or(Element::F32),
        )?;
        let output = self.get("output_type", input)?;
        ensure!(
            input.is_float() && input != Element::BF16,
            "gemm takes f16, f32 or f64, and not {input}"
        );
        ensure!(
            output == input || (input, output) == (Element::F16, Element::F32),
            "`output_type` must be `type`, or f32 for f16"
        );
        let (transpose_a, transpose_b) =
            (self.get("transpose_a", false)?, self.get("transpose_b", false)?);
        let unbatched = usize::from(
            first(&["a", "b", "c"]).is_none_or(|array| array.shape.len() != 3)
                && self.get("batch", 1)? == 1,
        );
        self.take_sizes_from(
            "a",
            input,
            &(if transpose_a { ["batch", "k", "m"] } else { ["batch", "m", "k"] })[unbatched..],
        )?;
        self.take_sizes_from(
            "b",
            input,
            &(if transpose_b { ["batch", "n", "k"] } else { ["batch", "k", "n"] })[unbatched..],
        )?;
        self.take_sizes_from("c", output, &["batch", "m", "n"][unbatched..])?;
        let [m, n, k] = self.sizes(["m", "n", "k"])?;
        let batch = if unbatched == 1 { 1 } else { self.sizes(["batch", "m", "n", "k"])?[0] };
        let (alpha, beta) = (self.get("alpha", 1.0)?, self.get("beta", 0.0)?);
        Ok(Gemm {
            output,
            batch,
            alpha,
            beta,
            ..Gemm::new(input, n, m, k, transpose_b, transpose_a)
        })
    }
}

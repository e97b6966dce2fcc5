//! Translates the variables and the row-major arrays of `use = "gemm"` into a product.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use graphrun_kernels::library::{
    Contraction, Extent, Gemm, NumberFormat, Params, Plan, ScaleFactors,
};
use graphrun_kernels::{Access, DataType, Device, Element, Language, Layout};
use graphrun_tune::Value;

use super::OperationProblem;
use super::arguments::OperationArguments;
use super::tracing::{Numbers, Plain, Product};
use crate::input::FileKind;
use crate::sweep::Data;
use crate::targets::kernel::model::{LaunchPlan, OpenVariables};

/// Each input type with the types of its results, the usual one first.
const TYPES: [(&str, NumberFormat, &[&str]); 10] = [
    ("f8e4m3", NumberFormat::F8E4M3, &["bf16", "f16", "f32"]),
    ("f8e5m2", NumberFormat::F8E5M2, &["bf16", "f16", "f32"]),
    ("f16", NumberFormat::F16, &["f16", "f32"]),
    ("bf16", NumberFormat::BF16, &["bf16", "f32"]),
    ("f32", NumberFormat::F32, &["f32"]),
    ("f64", NumberFormat::F64, &["f64"]),
    ("i8", NumberFormat::I8, &["i32"]),
    ("i8x4", NumberFormat::I8x4, &["i32"]),
    ("complex64", NumberFormat::Complex64, &["complex64"]),
    ("complex128", NumberFormat::Complex128, &["complex128"]),
];

/// Row-major `A B` is column-major `B A`, so the library has other names than the user for these.
pub(super) const USERS_NAMES: [(&str, &str); 4] =
    [("a", "b"), ("b", "a"), ("scale_a", "scale_b"), ("scale_b", "scale_a")];
/// For each factor, the input with its scale factors, the variable for their kind, and their axis.
const SCALES: [[&str; 3]; 2] = [["scale_a", "scaling_a", "m"], ["scale_b", "scaling_b", "n"]];

/// A product as the variables describe it, with the formats of its inputs and of its results.
fn product<N: Numbers>(
    given: &mut OperationArguments,
    language: Language,
    numbers: &N,
) -> Result<(Product<N::Size>, [NumberFormat; 2])> {
    let [input, output] = formats(given)?;
    let gemm = shape(given, input, output, numbers)?;
    let [alpha, beta] = [("alpha", 1.0), ("beta", 0.0)].map(|(name, usual)| {
        factor(given, name, usual, input)
            .map(|[real, imaginary]| [numbers.real(name, real), imaginary.into()])
    });
    let (alpha, beta) = (alpha?, beta?);
    // The library gets the factors swapped.
    let scaling = [scale_factors(given, SCALES[1])?, scale_factors(given, SCALES[0])?];
    let fast_sums = given.get("fast_sums", false)?;
    let conjugates = [given.get("conjugate_b", false)?, given.get("conjugate_a", false)?];
    ensure!(
        input.is_complex() || conjugates == [false; 2],
        "only a complex type can be conjugated"
    );
    ensure!(
        gemm.has_small_floats() || (scaling == [ScaleFactors::None; 2] && !fast_sums),
        "scale factors and `fast_sums` are for floats of 8 bits; set `type` to f8e4m3 or f8e5m2"
    );
    ensure!(
        !gemm.has_small_floats() || language == Language::Cuda,
        "floats of 8 bits have only a CUDA form; add: language = \"cuda\""
    );
    let is_direct = match language {
        Language::OpenCl => input.is_native(),
        Language::Cuda => input.lanes() == 1,
    };
    ensure!(
        is_direct || language == Language::OpenCl,
        "this type has no CUDA form; drop `language`"
    );
    let gemm = Gemm { alpha: alpha[0], beta: beta[0], scaling, fast_sums, ..gemm };
    if is_direct {
        return Ok((Product::Direct(gemm.into()), [input, output]));
    }
    let mut contraction =
        Contraction { alpha, beta, ..Contraction::of_gemm(&gemm, [input, input, output]) };
    [contraction.tensors[0].is_conjugated, contraction.tensors[1].is_conjugated] = conjugates;
    Ok((Product::Gathered(contraction.into()), [input, output]))
}

/// Plans a product for shipping, and adds the application's buffers to `plan`. There is a `c` only
/// if `beta` is among the variables.
pub(super) fn traced(
    given: &mut OperationArguments,
    open: &OpenVariables,
    plan: &mut LaunchPlan,
    (device, params): (&Device, &Params),
) -> Result<Option<Plan>> {
    let (product, [input, output]) = product(given, device.language, open)?;
    let extents = |axes: &[&str]| {
        let axes = axes.iter().filter(|axis| given.vars.contains_key(**axis));
        axes.map(|axis| Ok(open.size(axis, given.get(axis, 0)?).term())).collect::<Result<Vec<_>>>()
    };
    for (name, format, axes) in arrays(given, input, output)? {
        let (shape, kind) = (extents(&axes)?, on_device(format));
        if name != "c" || given.vars.contains_key("beta") {
            plan.add_buffer(name, &kind, shape.clone(), Access::In);
        }
        if name == "c" {
            for [name, variable, axis] in SCALES {
                let shape = match given.get(variable, ScaleFactors::None)? {
                    ScaleFactors::None => continue,
                    ScaleFactors::Tensor => vec![1_i64.into()],
                    ScaleFactors::Vector => extents(&["batch", axis])?,
                };
                plan.add_buffer(name, &Element::F32.into(), shape, Access::In);
            }
            plan.add_buffer("d", &kind, shape, Access::Out);
        }
    }
    Ok(product.plan(device, params).ok())
}

pub(super) fn instantiate(
    given: &mut OperationArguments,
    language: Language,
) -> Result<OperationProblem> {
    let (product, [input, output]) = product(given, language, &Plain)?;
    let (operation, beta) = (product.operation(), factor(given, "beta", 0.0, input)?);
    let is_batch = given.get("batch", 1)? != 1;
    let seed = given.get("seed", 0)?;
    let mut instance = OperationProblem::new(operation, |operand| {
        let name = users_name(operand.name);
        if ["c", "d"].contains(&name) && beta == [0.0; 2] && !given.inputs.contains_key("c") {
            return Ok(None);
        }
        Ok(Some(match given.fitted.get(name) {
            Some(data) if operand.element.is_exotic() => data.rounded(
                format!("the input `{name}`"),
                Element::F32.into(),
                operand.element.into(),
            ),
            Some(data) => Arc::clone(data),
            None => Data::random(operand.element, operand.layout.span(), seed, name),
        }))
    })?;
    instance.script_inputs.iter_mut().for_each(|input| input.name = users_name(&input.name).into());
    if output.is_complex() {
        publish_as_complex(&mut instance, is_batch);
    }
    Ok(instance)
}

fn users_name(operand: &str) -> &str {
    USERS_NAMES.iter().find(|(library, _)| *library == operand).map_or(operand, |(_, users)| users)
}

/// The kind of a factor's scale factors. It follows from their number if the user gives them.
fn scale_factors(
    given: &mut OperationArguments,
    [input, variable, axis]: [&str; 3],
) -> Result<ScaleFactors> {
    let Some(count) = given.count_elements(input, Element::F32.into())? else {
        return given.get(variable, ScaleFactors::None);
    };
    let likely = if count == 1 { "tensor" } else { "vector" };
    given.vars.entry(variable.into()).or_insert(likely.into());
    let kind = given.get(variable, ScaleFactors::None)?;
    let in_vectors = given.get("batch", 1)? * given.get(axis, 0_usize)?;
    let needed = match kind {
        ScaleFactors::None => 0,
        ScaleFactors::Tensor => 1,
        ScaleFactors::Vector => in_vectors,
    };
    ensure!(
        count == needed,
        "the input `{input}` holds {count} numbers; it needs 1 if `{variable}` is tensor, \
         and {in_vectors} (batch times {axis}) if it is vector"
    );
    Ok(kind)
}

/// The formats of A and B, and of C and D.
fn formats(given: &OperationArguments) -> Result<[NumberFormat; 2]> {
    // Numbers in text have no type of their own.
    let typed = |name: &&str| {
        let summary = given.inputs.get(*name)?.summary()?;
        (!matches!(summary.file, FileKind::Text { .. })).then(|| summary.kind.element.to_string())
    };
    let name: String =
        given.get("type", ["a", "b"].iter().find_map(typed).unwrap_or("f32".into()))?;
    let find = |name: &str| TYPES.into_iter().find(|(known, ..)| *known == name);
    let (_, input, outputs) = find(&name).with_context(|| {
        let known = TYPES.map(|(name, ..)| name).join(", ");
        format!("gemm takes {known}, and not {name}; set `type` in `vars` to one of those")
    })?;
    let output: String = given.get("output_type", outputs[0].into())?;
    ensure!(
        outputs.contains(&&*output),
        "`output_type` must be {} for {name}",
        outputs.join(" or ")
    );
    Ok([input, find(&output).map_or(NumberFormat::I32, |(_, format, _)| format)])
}

/// The type of a format's arrays in a file. NumPy has neither `bf16` nor floats of 8 bits.
fn in_file(format: NumberFormat) -> DataType {
    if format.element().is_exotic() { Element::F32.into() } else { on_device(format) }
}

fn on_device(format: NumberFormat) -> DataType {
    match format {
        NumberFormat::I8x4 => DataType::Vector(Element::I8, 4, Language::OpenCl),
        _ if format.is_complex() => DataType::Complex(format.element()),
        _ => format.element().into(),
    }
}

/// The name, the format and the axes of each input.
fn arrays(
    given: &OperationArguments,
    input: NumberFormat,
    output: NumberFormat,
) -> Result<[(&'static str, NumberFormat, [&'static str; 3]); 3]> {
    let (transpose_a, transpose_b) =
        (given.get("transpose_a", false)?, given.get("transpose_b", false)?);
    Ok([
        ("a", input, if transpose_a { ["batch", "k", "m"] } else { ["batch", "m", "k"] }),
        ("b", input, if transpose_b { ["batch", "n", "k"] } else { ["batch", "k", "n"] }),
        ("c", output, ["batch", "m", "n"]),
    ])
}

fn shape<N: Numbers>(
    given: &mut OperationArguments,
    input: NumberFormat,
    output: NumberFormat,
    numbers: &N,
) -> Result<Gemm<N::Size>> {
    let arrays = arrays(given, input, output)?;
    let first = arrays.into_iter().find_map(|(name, format, _)| {
        Some(given.inputs.get(name)?.as_given()?.grouped_like(&in_file(format))?.1.len())
    });
    let unbatched = usize::from(first != Some(3) && given.get("batch", 1)? == 1);
    for (name, format, axes) in arrays {
        given.take_sizes_from(name, in_file(format), &axes[unbatched..])?;
    }
    let [m, n, k] = given.sizes(["m", "n", "k"])?;
    let batch = if unbatched == 1 { 1 } else { given.sizes(["batch", "m", "n", "k"])?[0] };
    let [m, n, k, batch] = [("m", m), ("n", n), ("k", k), ("batch", batch)]
        .map(|(name, size)| numbers.size(name, size));
    let (transpose_a, transpose_b) =
        (given.get("transpose_a", false)?, given.get("transpose_b", false)?);
    Ok(Gemm {
        output: output.element(),
        batch,
        ..Gemm::new(input.element(), n, m, k, transpose_b, transpose_a)
    })
}

/// Reads alpha or beta, which for a complex type may be `[real, imaginary]`.
fn factor(
    given: &OperationArguments,
    name: &str,
    usual: f64,
    input: NumberFormat,
) -> Result<[f64; 2]> {
    let parts = match given.vars.get(name) {
        Some(Value::List(_)) if input.is_complex() => given.get(name, [0.0; 2])?,
        _ => [given.get(name, usual)?, 0.0],
    };
    ensure!(
        !input.is_integer() || f64::from(parts[0] as i32) == parts[0],
        "`{name}` must be a whole number for an integer type"
    );
    Ok(parts)
}

/// The library sees the parts of a complex number as a last axis, and the user as one element.
fn publish_as_complex(instance: &mut OperationProblem, is_batch: bool) {
    if let Some(output) = instance.buffers.last_mut().map(|slot| &mut slot.buffer) {
        output.layout = Layout::dense(&output.layout.shape()[usize::from(!is_batch)..3]);
        output.element = DataType::Complex(output.element.parts()[0].element);
    }
    for check in &mut instance.checks {
        let kind = DataType::Complex(Element::F64);
        check.reference = check.reference.converted("the reference".into(), kind.clone(), kind);
    }
}

//! One problem of a config: how results name it, whether it can run, and its data and its check.

use anyhow::Result;
use graphrun_kernels::library::{
    Contraction, Extent, Gemm, NumberFormat, Operand, Operation, Strides, Tensor,
};
use graphrun_kernels::{Device, Expectation, Layout, Scaling};
use graphrun_tune::Value;

use super::globals::{Globals, tolerance};
use super::problem_type::ProblemType;
use super::sizes;
use crate::input::{Values, describe};
use crate::sweep::Check;
use crate::targets::kernel::{OperationProblem, Product};

/// A limit on an operand's elements. A matrix that a batch shares counts once for each use.
const MOST_ELEMENTS: f64 = (1u64 << 48) as f64;

/// The sizes and strides of a problem whose OperationType is GEMM.
pub fn matrices<S: Extent>(problem: &Contraction<S>, kind: &ProblemType) -> Option<Gemm<S>> {
    let Contraction { sizes, kept, tensors, alpha, beta, in_place } =
        kind.is_gemm().then_some(problem)?;
    let [a, b, c, d] = tensors.each_ref().map(|Tensor { offset, axes, .. }| {
        let batch = axes.get(2).map_or(axes[1].1.times(sizes[axes[1].0]), |(_, stride)| *stride);
        Strides { offset: *offset, element: axes[0].1, leading: axes[1].1, batch }
    });
    let ([a_along_k, b_along_k], input) = (kind.along_k(), tensors[0].format.element());
    let (output, batch) = (tensors[3].format.element(), problem.extent(2..*kept));
    let plain = Gemm::new(input, sizes[0], sizes[1], sizes[*kept], a_along_k, !b_along_k);
    Some(Gemm {
        output,
        batch,
        alpha: alpha[0],
        beta: beta[0],
        a,
        b,
        c,
        d,
        in_place: *in_place,
        ..plain
    })
}

pub fn product<S: Extent>(problem: &Contraction<S>, kind: &ProblemType) -> Product<S> {
    let is_plain = |Tensor { format, mirrored, pads, .. }: &Tensor<S>| {
        format.is_native() && mirrored.is_empty() && pads.is_empty()
    };
    match matrices(problem, kind).filter(|_| problem.tensors.iter().all(is_plain)) {
        Some(gemm) => Product::Direct(gemm.into()),
        None => Product::Gathered(problem.clone().into()),
    }
}

/// The problem's values in the results. For a GEMM these are its sizes, its leading dimensions, and
/// the strides of each operand whose layout is unusual. Other sizes are named after their indices.
pub fn values(problem: &Contraction, kind: &ProblemType) -> Values {
    let Some(gemm) = matrices(problem, kind) else {
        let sizes = problem
            .sizes
            .iter()
            .zip('I'..)
            .map(|(size, letter)| (format!("Size{letter}"), number(*size)));
        return sizes.chain(unusual_access(problem)).collect();
    };
    let names = ["m", "n", "batch", "k", "ldd", "ldc", "lda", "ldb"].map(String::from);
    let numbers =
        [gemm.m, gemm.n, gemm.batch, gemm.k].into_iter().chain(sizes::leading_dimensions(problem));
    let mut values: Values = names.into_iter().zip(numbers.map(number)).collect();
    values.extend(strides_unless(&gemm, |axes| axes[2].1 == 1 && follows(axes, 0)));
    values
}

/// The problem's label, such as "127x127x2x63". It has the sizes in the file's order, and the
/// strides of each operand that has gaps.
pub fn label(problem: &Contraction, kind: &ProblemType) -> String {
    let sizes = Vec::from_iter(problem.sizes.iter().map(usize::to_string));
    let gaps = match matrices(problem, kind) {
        Some(gemm) => {
            strides_unless(&gemm, |axes| axes[2].1 == 1 && follows(axes, 1) && follows(axes, 0))
        }
        None => unusual_access(problem),
    };
    format!("{} {}", sizes.join("x"), describe(&gaps)).trim_end().into()
}

/// The strides of each tensor that is not dense, and the pads.
fn unusual_access(problem: &Contraction) -> Values {
    let mut values = Values::new();
    for (tensor, letter) in problem.tensors.iter().zip('A'..) {
        let mut add = |name: &str, numbers: Vec<usize>| {
            let list = Vec::from_iter(numbers.into_iter().map(number));
            values.insert(format!("{name}{letter}"), list.into());
        };
        let axes = tensor.layout(&problem.sizes).axes;
        if tensor.axes[0].1 != 1 || !(1..axes.len()).all(|axis| follows(&axes, axis - 1)) {
            add("strides", tensor.axes.iter().map(|(_, stride)| *stride).collect());
        }
        if !tensor.pads.is_empty() {
            add("padStart", tensor.pads.iter().map(|pad| pad.start).collect());
            add("padEnd", tensor.pads.iter().map(|pad| pad.end).collect());
        }
    }
    values
}

/// The operations that Tensile counts, which are no more for complex numbers than for real ones.
pub fn flops(problem: &Contraction) -> f64 {
    let each = if problem.tensors[0].format == NumberFormat::I8x4 { 8.0 } else { 2.0 };
    problem.sizes.iter().fold(each, |all, size| all * *size as f64)
}

/// Whether an axis's stride spans exactly the next axis, which leaves no gap.
fn follows(axes: &[(usize, usize)], axis: usize) -> bool {
    let (extent, stride) = axes[axis + 1];
    axes[axis].1 == extent.saturating_mul(stride)
}

/// The strides of the operands whose layout is not `usual`, written as in an Exact size: `stridesA`
/// is `[element, leading, batch]`.
fn strides_unless(gemm: &Gemm, usual: impl Fn(&[(usize, usize)]) -> bool) -> Values {
    let unusual = gemm.operands().into_iter().filter(|operand| !usual(&operand.layout.axes));
    let entry = |Operand { name, layout, .. }| {
        let strides: Vec<_> = layout.axes.iter().rev().map(|&(_, stride)| number(stride)).collect();
        (format!("strides{}", str::to_uppercase(name)), strides.into())
    };
    unusual.map(entry).collect()
}

fn number(number: usize) -> Value {
    Value::Int(number.try_into().unwrap_or(i64::MAX))
}

/// The reason why this problem cannot run on this device, if there is one.
pub fn obstacle(problem: &Contraction, kind: &ProblemType, device: &Device) -> Option<String> {
    let mut total = 0.0;
    for (tensor, name) in
        problem.tensors.iter().zip('A'..).filter(|(_, name)| !(problem.in_place && *name == 'C'))
    {
        let (layout, keys) = (tensor.layout(&problem.sizes), if name < 'C' { "AB" } else { "CD" });
        if !kind.is_gemm()
            && tensor.axes[0].1 != 1
            && !kind.initial_strides[usize::from(name >= 'C')]
        {
            return Some(format!(
                "the first stride of {name} is not 1, which needs UseInitialStrides{keys}"
            ));
        }
        // Sizes are multiplied in floating point, since their product may overflow an integer.
        let axes = || layout.axes.iter().map(|&(extent, stride)| (extent as f64, stride as f64));
        let last: f64 = axes().map(|(extent, stride)| (extent - 1.0).max(0.0) * stride).sum();
        let bytes = (layout.offset as f64 + last + 1.0) * tensor.format.size() as f64;
        let most = device.max_allocation;
        if bytes > most as f64 {
            return Some(format!(
                "{name} has {bytes} bytes, and the device's largest buffer {most}"
            ));
        }
        if axes().map(|(extent, _)| extent.max(1.0)).product::<f64>() > MOST_ELEMENTS {
            return Some(format!("{name} has more than {MOST_ELEMENTS} elements"));
        }
        if name == 'D' && overlaps(&layout) {
            return Some("the strides of D make its columns or matrices overlap".into());
        }
        total += bytes;
    }
    let most = device.global_memory;
    (total > most as f64).then(|| format!("the matrices have {total} bytes, and the device {most}"))
}

fn overlaps(layout: &Layout) -> bool {
    let mut axes: Vec<_> = layout.axes.iter().filter(|(extent, _)| *extent > 1).collect();
    axes.sort_by_key(|(_, stride)| stride);
    let nested = axes.into_iter().try_fold(0, |last, &(extent, stride)| {
        (stride > last).then_some(last + (extent - 1) * stride)
    });
    nested.is_none() && layout.count() > 0
}

/// The problem with the data and the validation that the global parameters ask for.
pub fn instance(
    problem: &Contraction,
    kind: &ProblemType,
    globals: &Globals,
) -> Result<OperationProblem> {
    let mut instance = OperationProblem::new(product(problem, kind).operation(), |operand| {
        // D gets the fill of C, since D is read only when it is the same buffer as C.
        let which = ["a", "b"].iter().position(|name| *name == operand.name).unwrap_or(2);
        let (fill, format) = (&globals.fills[which], problem.tensors[which].format);
        Ok(Some(fill.data(format, operand.layout.clone(), which as u64)))
    })?;
    let (output, format) = (instance.output(), problem.tensors[3].format);
    let mut rule = Expectation::with_foreign_default(&output.name, tolerance(format));
    rule.listed = globals.mismatches_listed;
    if !format.element().is_float() {
        rule.scaling = Scaling::Fixed;
    }
    let check =
        |step| Check { rule: Expectation { step, ..rule }, reference: instance.reference(step) };
    instance.checks = Vec::from_iter(globals.validation_step(output.layout.count()).map(check));
    Ok(instance)
}

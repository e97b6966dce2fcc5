//! One problem of a config: how results name it, whether it can run, and its data and its check.

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::library::{Gemm, Operand, Operation};
use graphrun_kernels::{Device, Layout};
use graphrun_tune::Value;

use super::globals::{Globals, tolerance};
use super::problem_type::ProblemType;
use super::sizes;
use crate::input::values::{Values, describe};
use crate::targets::kernel::Check;
use crate::targets::kernel::operation::OperationProblem;

/// A limit on an operand's elements. A matrix that a batch shares counts once for each use.
const MOST_ELEMENTS: f64 = (1u64 << 48) as f64;

/// The problem's values in the results: its sizes, its leading dimensions, and the strides of each
/// operand whose layout is unusual.
pub fn values(gemm: &Gemm) -> Values {
    let Gemm { m, n, batch, k, a, b, c, d, .. } = *gemm;
    let names = ["m", "n", "batch", "k", "ldd", "ldc", "lda", "ldb"].map(String::from);
    let numbers = [m, n, batch, k, d.leading, c.leading, a.leading, b.leading].map(number);
    let mut values: Values = names.into_iter().zip(numbers).collect();
    values.extend(strides_unless(gemm, |axes| axes[2].1 == 1 && follows(axes, 0)));
    values
}

/// The problem's label, such as "127x127x2x63". It has the sizes in the file's order, and the
/// strides of each operand that has gaps.
pub fn label(gemm: &Gemm, kind: &ProblemType) -> String {
    let sizes = sizes::tuple(gemm, kind).into_iter().take(kind.rank());
    let sizes: Vec<_> = sizes.map(|size| size.to_string()).collect();
    let gaps = strides_unless(gemm, |axes| axes[2].1 == 1 && follows(axes, 1) && follows(axes, 0));
    format!("{} {}", sizes.join("x"), describe(&gaps)).trim_end().into()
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
pub fn obstacle(gemm: &Gemm, device: &Device) -> Option<String> {
    let mut total = 0.0;
    for Operand { name, element, layout, .. } in gemm.operands() {
        // Sizes are multiplied in floating point, since their product may overflow an integer.
        let axes = || layout.axes.iter().map(|&(extent, stride)| (extent as f64, stride as f64));
        let last: f64 = axes().map(|(extent, stride)| (extent - 1.0).max(0.0) * stride).sum();
        let bytes = (layout.offset as f64 + last + 1.0) * element.size() as f64;
        let (name, most) = (name.to_uppercase(), device.max_allocation);
        if bytes > most as f64 {
            return Some(format!(
                "{name} has {bytes} bytes, and the device's largest buffer {most}"
            ));
        }
        if axes().map(|(extent, _)| extent.max(1.0)).product::<f64>() > MOST_ELEMENTS {
            return Some(format!("{name} has more than {MOST_ELEMENTS} elements"));
        }
        if name == "D" && overlaps(&layout) {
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
pub fn instance(gemm: &Gemm, globals: &Globals) -> Result<OperationProblem> {
    let mut instance = OperationProblem::new(Arc::new(gemm.clone()), |operand| {
        // D gets the fill of C, since D is read only when it is the same buffer as C.
        let which = ["a", "b"].iter().position(|name| *name == operand.name).unwrap_or(2);
        Ok(Some(globals.fills[which].data(operand.element, operand.layout.clone(), which as u64)))
    })?;
    let check = globals.validation_step(gemm).map(|step| Check {
        step,
        listed: globals.mismatches_listed,
        ..Check::whole(&instance.output().name, instance.reference(step), tolerance(gemm.output))
    });
    instance.checks = Vec::from_iter(check.map(Check::scaled_to_reference));
    Ok(instance)
}

//! How an application calls a problem type: its variables, and its buffers.

use graphrun_kernels::library::{Contraction, Extent, Tensor};
use graphrun_kernels::{Access, DataType, Language};
use graphrun_tune::{Operator, Term, Value};

use super::globals::Globals;
use super::problem_type::ProblemType;
use super::{problem, sizes};
use crate::input::Values;
use crate::targets::kernel::{LaunchPlan, Numbers, OpenVariables, Plain};

/// The names of the real and the imaginary parts of the factors.
const FACTORS: [[&str; 2]; 2] = [["alpha", "alpha_imaginary"], ["beta", "beta_imaginary"]];
/// The names of the second strides of A, B, C and D.
const LEADING: [&str; 4] = ["lda", "ldb", "ldc", "ldd"];

/// The names of a problem's sizes and leading dimensions, in Tensile's order.
fn size_names(kind: &ProblemType) -> Vec<String> {
    let gemm = ["m", "n", "batch", "k", "ldd", "ldc", "lda", "ldb"].into_iter();
    match kind.is_gemm() {
        true => {
            gemm.filter(|name| *name != "batch" || kind.rank() == 4).map(String::from).collect()
        }
        false => ('I'..).take(kind.rank()).map(|letter| format!("Size{letter}")).collect(),
    }
}

/// A problem's sizes and factors. One that has strides or pads of its own has those as well.
pub fn variables(product: &Contraction, kind: &ProblemType, globals: &Globals) -> Values {
    let numbers = sizes::tuple(product, kind).into_iter().map(|size| Value::Int(size as i64));
    let mut values = Values::from_iter(size_names(kind).into_iter().zip(numbers));
    let factors = FACTORS.into_iter().zip([product.alpha, product.beta]);
    for (names, parts) in factors.take(1 + usize::from(kind.use_beta)) {
        let is_whole = kind.types.compute.is_integer();
        let number = |part: f64| if is_whole { Value::Int(part as i64) } else { part.into() };
        let parts = names.map(String::from).into_iter().zip(parts.map(number));
        values.extend(parts.take(kind.types.compute.lanes()));
    }
    if self::product(&values, kind, globals, &Plain).as_ref() != Some(product) {
        let layouts = problem::values(product, kind).into_iter();
        values.extend(layouts.filter(|(_, value)| matches!(value, Value::List(_))));
    }
    values
}

/// The problem with these variables, and with the strides that follow from them.
pub fn product<N: Numbers>(
    values: &Values,
    kind: &ProblemType,
    globals: &Globals,
    numbers: &N,
) -> Option<Contraction<N::Size>> {
    let size =
        |name: &String| Some(numbers.size(name, values.get(name)?.as_i64()?.try_into().ok()?));
    let sizes = size_names(kind).iter().map(size).collect::<Option<Vec<_>>>()?;
    let part = |name| numbers.real(name, values.get(name).and_then(Value::as_f64).unwrap_or(0.0));
    let [alpha, beta] = FACTORS.map(|names| names.map(part));
    Some(Contraction { alpha, beta, ..sizes::plain_problem(&sizes, kind, globals) })
}

/// Without gaps, a matrix's rows and its leading dimension are the same.
pub fn usual_values(kind: &ProblemType) -> OpenVariables {
    let names = size_names(kind);
    let rows = kind.indices.factors.iter().map(|factor| factor.indices[0]).chain([0, 0]);
    let pairs =
        Vec::from_iter(rows.map(|index| &*names[index]).zip(LEADING).filter(|_| kind.is_gemm()));
    let both_ways =
        pairs.iter().rev().flat_map(|&(rows, leading)| [(rows, leading), (leading, rows)]);
    both_ways.map(|(name, other)| (name.into(), Term::variable(other, false))).collect()
}

/// Adds a problem's tensors as the application's buffers. A tensor whose axes lie one inside the
/// other has a shape, slowest axis first, and any other is flat.
pub fn add_buffers<S: Extent>(
    plan: &mut LaunchPlan,
    product: &Contraction<S>,
    kind: &ProblemType,
    open: &OpenVariables,
) {
    let factors = &kind.indices.factors;
    for (operand, Tensor { format, offset, axes, .. }) in product.tensors.iter().enumerate() {
        let access = match (operand, product.in_place) {
            (2, true) => continue,
            (3, true) => Access::InOut,
            (3, false) => Access::Out,
            _ => Access::In,
        };
        let extents = Vec::from_iter(axes.iter().map(|(index, _)| product.sizes[*index].term()));
        let lasts = extents
            .iter()
            .zip(axes)
            .map(|(extent, (_, stride))| (extent.clone() - 1_i64) * *stride);
        let span =
            lasts.fold(offset.term() + 1_i64, |span, last| span + last).with(Operator::Max, 0_i64);
        let mut shape = extents.clone();
        if let Some(leading) = open.get(LEADING[operand]) {
            plan.require(extents[0].clone().with(Operator::AtMost, leading.clone()));
            shape[0] = leading.clone();
        }
        let has_fixed_strides =
            factors.get(operand).is_some_and(|factor| !factor.fixed_strides.is_empty());
        if open.is_empty() || has_fixed_strides || !offset.is(0) {
            shape = vec![span.clone()];
        }
        shape.reverse();
        let element = match format.lanes() {
            1 => format.element().into(),
            2 => DataType::Complex(format.element()),
            lanes => DataType::Vector(format.element(), lanes, Language::OpenCl),
        };
        plan.add_buffer(["a", "b", "c", "d"][operand], &element, shape, access).bytes =
            span * format.size();
    }
}

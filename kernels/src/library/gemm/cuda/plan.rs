//! The launches of a CUDA variant, by the contract at the top of `gemm.cu`.

use super::operands::{LINE_BYTES, Matrix, Operands};
use super::variant::Variant;
use crate::library::gemm::problem::Gemm;
use crate::library::operation::{Params, Plan};
use crate::library::parameters::{buffer, define, int, launch, long, reserve};
use crate::model::argument::{Argument, TensorMap};
use crate::model::data_type::DataType;
use crate::model::device::Device;
use crate::model::element::{Element, Scalar};
use crate::model::job::Launch;

/// The threads in a block of the kernels that copy a factor.
const COPIERS: usize = 256;
/// The lines in a box of results.
const RESULT_LINES: usize = 16;

pub(crate) fn plan(gemm: &Gemm, device: &Device, params: &Params) -> Result<Plan, String> {
    let variant = Variant::resolve(params)?;
    let operands = &Operands::new(gemm, device).swapped_if(variant.swap);
    let variant = variant.fitted(operands)?;
    let mut plan = Plan::new("cuda/gemm.cu", defines(operands, &variant));
    let (mut factors, Operands { c, d, .. }) = (operands.factors, operands);
    for factor in (0..2).filter(|&factor| variant.copies(operands, factor)) {
        let (from, is_turned) = (factors[factor], operands.must_turn(factor));
        let to = from.aligned_copy(["aligned_a", "aligned_b"][factor], is_turned);
        reserve(&mut plan, device, to.name, to.element, to.at.leading * to.lines * to.batch)?;
        plan.launches.push(copy(&from, &to, is_turned));
        factors[factor] = to;
    }
    let blocks = variant.launched_clusters(operands) * variant.cluster();
    let sums =
        if variant.split > 1 { blocks * variant.macro_tile().iter().product::<usize>() } else { 0 };
    reserve(&mut plan, device, "partials", gemm.real(), sums)?;
    plan.counters.push(("arrivals", (blocks * variant.warps()).max(1)));

    let lines = [variant.box_lines(operands, 0), variant.box_lines(operands, 1), RESULT_LINES];
    let maps = factors
        .iter()
        .chain([d])
        .zip(lines)
        .map(|(matrix, lines)| tensor_map(operands, matrix, lines));
    let [m, n] = operands.sides;
    let mut arguments = Vec::from([m, n, gemm.terms(), gemm.batch].map(int));
    arguments.extend(
        [gemm.alpha, gemm.beta].map(|factor| Argument::Scalar(Scalar::new(gemm.real(), factor))),
    );
    arguments.extend(factors.iter().chain([c, d]).flat_map(matrix));
    arguments.extend([buffer("partials"), buffer("arrivals")].into_iter().chain(maps));
    arguments.push(Argument::Local(variant.shared_bytes()));
    plan.launches.push(launch("gemm", blocks, variant.threads(), arguments)?);
    Ok(plan)
}

fn defines(operands: &Operands, variant: &Variant) -> Vec<(String, String)> {
    let types = [("INPUT", operands.gemm.input), ("OUTPUT", operands.gemm.output)];
    let flags = [
        ("TRANSPOSE_A", operands.along_k(0)),
        ("TRANSPOSE_B", !operands.along_k(1)),
        ("TRANSPOSE_D", variant.swap),
        ("ALIGNED_A", variant.reads_aligned(operands, 0)),
        ("ALIGNED_B", variant.reads_aligned(operands, 1)),
        ("ALIGNED_D", operands.d.is_aligned()),
        ("ADD_C", operands.gemm.beta != 0.0),
        ("HOPPER", operands.is_hopper),
    ];
    let types = types.map(|(name, element)| define(name, element.to_string().to_uppercase()));
    [&types[..], &flags.map(|(name, is_set)| define(name, u8::from(is_set))), &variant.defines()]
        .concat()
}

fn copy(from: &Matrix, to: &Matrix, is_turned: bool) -> Launch {
    let (entry, blocks) = match is_turned {
        true => ("gemm_turn", from.length.div_ceil(128) * from.lines.div_ceil(128)),
        false => {
            ("gemm_align", (to.at.leading * to.element.size() / 16 * to.lines).div_ceil(COPIERS))
        }
    };
    let arguments = [from.length, from.lines, from.batch]
        .map(int)
        .into_iter()
        .chain(matrix(from))
        .chain(matrix(to));
    Launch::new(
        entry,
        vec![blocks * COPIERS, from.batch.min(65535)],
        Some(vec![COPIERS, 1]),
        arguments.collect(),
    )
}

/// The arguments that the source's `MATRIX` declares.
fn matrix(Matrix { name, at, .. }: &Matrix) -> [Argument; 4] {
    [buffer(name), long(at.offset), long(at.leading), long(at.batch)]
}

/// The map whose box has this many lines, or zeros where the kernel uses none.
fn tensor_map(operands: &Operands, matrix: &Matrix, box_lines: usize) -> Argument {
    let (Matrix { name, length, lines, batch, at, .. }, size) = (*matrix, matrix.element.size());
    if !operands.is_hopper || !matrix.is_aligned() || matrix.bytes() == 0.0 {
        let kind = DataType::Array(Box::new(Element::U8.into()), TensorMap::BYTES);
        return Argument::Value(kind, vec![0; TensorMap::BYTES]);
    }
    // The driver wants aligned strides even along an extent of 1.
    let leading = if lines > 1 { at.leading } else { length.next_multiple_of(16 / size) };
    let strides = [leading, if batch > 1 { at.batch } else { leading * lines }];
    Argument::TensorMap(TensorMap {
        buffer: name.into(),
        offset: (at.offset * size) as u64,
        element_size: size,
        extents: [length, lines, batch].map(|extent| extent as u64),
        strides: strides.map(|stride| (stride * size) as u64),
        tile: [(LINE_BYTES / size) as u32, box_lines as u32, 1],
    })
}

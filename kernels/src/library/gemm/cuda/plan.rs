//! The launches of a CUDA variant, by the contract at the top of `gemm.cu`.

use super::operands::{LINE_BYTES, Matrix, Operands};
use super::variant::Variant;
use crate::library::extent::Extent;
use crate::library::gemm::problem::{Gemm, SCALES, ScaleFactors};
use crate::library::operation::{Params, Plan};
use crate::library::parameters::{buffer, define, int, launch, long, reserve};
use crate::model::data_type::DataType;
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::steps::{ArgumentTerms, LaunchTerms};
use crate::model::tensor_map::TensorMap;

/// The threads in a block of the kernels that copy a factor.
const COPIERS: usize = 256;
/// The lines in a box of results.
const RESULT_LINES: usize = 16;

pub(crate) fn plan<S: Extent>(
    gemm: &Gemm<S>,
    device: &Device,
    params: &Params,
) -> Result<Plan, String> {
    let variant = Variant::resolve(params)?;
    let operands = &Operands::new(gemm, device).swapped_if(variant.swap);
    let variant = variant.fitted(operands)?;
    let mut plan = Plan::new("cuda/gemm.cu", defines(operands, &variant));
    let (mut factors, Operands { c, d, .. }) = (operands.factors, operands);
    for factor in (0..2).filter(|&factor| variant.copies(operands, factor)) {
        let (from, is_turned) = (factors[factor], operands.must_turn(factor));
        let to = from.aligned_copy(["aligned_a", "aligned_b"][factor], is_turned);
        reserve(
            &mut plan,
            device,
            to.name,
            to.element,
            to.at.leading.times(to.lines).times(to.batch),
        )?;
        plan.launches.push(copy(&from, &to, is_turned));
        factors[factor] = to;
    }
    let blocks = variant.launched_clusters(operands).times(variant.cluster());
    let tile_sums: usize =
        if variant.split > 1 { variant.macro_tile().iter().product() } else { 0 };
    reserve(&mut plan, device, "partials", gemm.real(), blocks.times(tile_sums))?;
    // Only a kernel that splits K reads the counters, so no other waits for them to be cleared.
    match variant.split {
        1 => reserve(&mut plan, device, "arrivals", Element::U32, 1)?,
        _ => plan.counters.push(("arrivals", blocks.times(variant.warps()).max(1.into()).term())),
    }

    let lines = [variant.box_lines(operands, 0), variant.box_lines(operands, 1), RESULT_LINES];
    let maps = factors
        .iter()
        .chain([d])
        .zip(lines)
        .map(|(matrix, lines)| tensor_map(operands, matrix, lines));
    let [m, n] = operands.sides;
    let mut arguments = Vec::from([m, n, gemm.terms(), gemm.batch].map(int));
    arguments.extend(
        [gemm.alpha, gemm.beta].map(|factor| ArgumentTerms::Number(gemm.real(), factor.into())),
    );
    arguments.extend(factors.iter().chain([c, d]).flat_map(matrix));
    arguments.extend([buffer("partials"), buffer("arrivals")]);
    let scaled = operands.order.into_iter().filter(|own| gemm.scaling[*own] != ScaleFactors::None);
    arguments.extend(scaled.map(|factor| buffer(SCALES[factor])).chain(maps));
    arguments.push(ArgumentTerms::Local(variant.shared_bytes().into()));
    plan.launches.push(launch("gemm", blocks, variant.threads(), arguments)?);
    Ok(plan.starting_early(operands.is_hopper))
}

fn defines(operands: &Operands<impl Extent>, variant: &Variant) -> Vec<(String, String)> {
    let Gemm { input, output, scaling, fast_sums, .. } = *operands.gemm;
    let [of_a, of_b] = operands.order.map(|factor| format!("{:?}", scaling[factor]));
    let kinds = [
        ("INPUT", input.to_string()),
        ("OUTPUT", output.to_string()),
        ("SCALING_A", of_a),
        ("SCALING_B", of_b),
    ];
    let flags = [
        ("TRANSPOSE_A", operands.along_k(0)),
        ("TRANSPOSE_B", !operands.along_k(1)),
        ("TRANSPOSE_D", variant.swap),
        ("ALIGNED_A", variant.reads_aligned(operands, 0)),
        ("ALIGNED_B", variant.reads_aligned(operands, 1)),
        ("ALIGNED_D", operands.d.is_aligned()),
        ("ADD_C", operands.gemm.beta != 0.0.into()),
        ("FAST_SUMS", fast_sums),
        ("HOPPER", operands.is_hopper),
    ];
    let kinds = kinds.map(|(name, kind)| define(name, kind.to_uppercase()));
    [&kinds[..], &flags.map(|(name, is_set)| define(name, u8::from(is_set))), &variant.defines()]
        .concat()
}

fn copy<S: Extent>(from: &Matrix<S>, to: &Matrix<S>, is_turned: bool) -> LaunchTerms {
    let (entry, blocks) = match is_turned {
        true => ("gemm_turn", from.length.cdiv(128).times(from.lines.cdiv(128))),
        false => {
            ("gemm_align", to.at.leading.cdiv(16 / to.element.size()).times(to.lines).cdiv(COPIERS))
        }
    };
    let arguments = [from.length, from.lines, from.batch]
        .map(int)
        .into_iter()
        .chain(matrix(from))
        .chain(matrix(to));
    LaunchTerms::new(
        entry,
        vec![blocks.times(COPIERS).term(), from.batch.min(65535.into()).term()],
        Some(vec![COPIERS.into(), 1_usize.into()]),
        arguments.collect(),
    )
}

/// The arguments that the source's `MATRIX` declares.
fn matrix(Matrix { name, at, .. }: &Matrix<impl Extent>) -> [ArgumentTerms; 4] {
    [buffer(name), long(at.offset), long(at.leading), long(at.batch)]
}

/// The map whose box has this many lines, or zeros where the kernel uses none.
fn tensor_map(
    operands: &Operands<impl Extent>,
    matrix: &Matrix<impl Extent>,
    box_lines: usize,
) -> ArgumentTerms {
    let (Matrix { name, length, lines, batch, at, .. }, size) = (*matrix, matrix.element.size());
    if !operands.is_hopper || !matrix.is_aligned() || matrix.is_empty() {
        let kind = DataType::Array(Box::new(Element::U8.into()), TensorMap::BYTES);
        return ArgumentTerms::constant(kind, vec![0; TensorMap::BYTES]);
    }
    // The driver wants aligned strides even along an extent of 1.
    let leading = if lines.exceeds(1) { at.leading } else { length.rounded_up(16 / size) };
    let strides = [leading, if batch.exceeds(1) { at.batch } else { leading.times(lines) }];
    ArgumentTerms::TensorMap(Box::new(TensorMap {
        buffer: name.into(),
        offset: at.offset.times(size).term(),
        element_size: size,
        data_type: TensorMap::data_type(matrix.element),
        extents: [length, lines, batch].map(Extent::term).into(),
        strides: strides.map(|stride| stride.times(size).term()).into(),
        tile: vec![(LINE_BYTES / size) as u32, box_lines as u32, 1],
        // This is the swizzle of a whole line.
        swizzle: 3,
    }))
}

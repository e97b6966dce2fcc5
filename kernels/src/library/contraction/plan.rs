//! The launches of a contraction: gathering each factor, GEMM's own, and scattering the result.

use super::format::NumberFormat;
use super::problem::{Contraction, Tensor};
use crate::library::gemm::problem::{Gemm, Strides};
use crate::library::operation::{Operation, Params, Plan};
use crate::library::parameters::{
    buffer, define, int, largest_group, launch, long, require, reserve,
};
use crate::model::argument::Argument;
use crate::model::data_type::DataType;
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::job::Launch;
use crate::model::language::Language;

/// The limits of `contraction.cl`.
const MOST_AXES: usize = 16;
const MOST_PADS: usize = 4;
/// The buffers that GEMM gets in place of its A, B and D.
const MATRICES: [&str; 3] = ["matrix_a", "matrix_b", "sums"];

pub(super) fn plan(
    problem: &Contraction,
    device: &Device,
    params: &Params,
) -> Result<Plan, String> {
    require!(
        device.language == Language::OpenCl,
        "this type or contraction has no CUDA form; drop `language`"
    );
    require!(problem.sizes.len() < MOST_AXES, "a contraction may have {} indices", MOST_AXES - 1);
    require!(
        problem.tensors.iter().all(|tensor| tensor.pads.len() <= MOST_PADS),
        "a tensor may have {MOST_PADS} zero pads"
    );
    let gemm = problem.real_product();
    let mut plan = gemm.plan(device, params)?;
    for argument in plan.launches.iter_mut().flat_map(|launch| &mut launch.arguments) {
        match argument {
            Argument::Buffer(name) if name == "a" => *name = MATRICES[0].into(),
            Argument::Buffer(name) if name == "b" => *name = MATRICES[1].into(),
            Argument::Buffer(name) if name == "c" || name == "d" => *name = MATRICES[2].into(),
            _ => {}
        }
    }
    let matrices = [(gemm.input, gemm.a), (gemm.input, gemm.b), (gemm.output, gemm.d)];
    for (name, (element, at)) in MATRICES.into_iter().zip(matrices) {
        reserve(&mut plan, device, name, element, at.batch.saturating_mul(gemm.batch))?;
    }
    plan.helper = Some(("contraction.cl", vec![define("MATRIX_BITS", 8 * gemm.input.size())]));
    let planner = Planner { problem, gemm: &gemm, device, groups: problem.groups() };
    if gemm.alpha != 0.0 {
        plan.launches.splice(..0, [planner.gather(0)?, planner.gather(1)?]);
    }
    plan.launches.push(planner.scatter()?);
    Ok(plan)
}

struct Planner<'a> {
    problem: &'a Contraction,
    gemm: &'a Gemm,
    device: &'a Device,
    groups: [Vec<usize>; 4],
}

impl Planner<'_> {
    /// Each index of some groups, with its stride in a dense matrix. Each group comes with the
    /// stride of its first index. The result is in the matrix's own order, fastest axis first.
    fn walk(&self, groups: [(usize, usize); 3]) -> Vec<(usize, usize)> {
        let mut axes = Vec::new();
        for (group, mut stride) in groups {
            for &index in &self.groups[group] {
                axes.push((index, stride));
                stride = stride.saturating_mul(self.problem.sizes[index]);
            }
        }
        axes.retain(|(index, _)| self.problem.sizes[*index] != 1);
        axes.sort_by_key(|(_, stride)| *stride);
        axes
    }

    fn gather(&self, factor: usize) -> Result<Launch, String> {
        let (Contraction { sizes, tensors, .. }, at) = (self.problem, self.gemm.factors()[factor]);
        let (tensor, Strides { element: down, leading: along_k, batch, .. }) =
            (&tensors[factor], at);
        // An element's lanes are neighbours along K. B's second column for a complex number comes
        // after all the first ones.
        let axes = self.walk([(factor, down), (3, along_k * tensor.format.lanes()), (2, batch)]);
        let second_column =
            if factor == 1 && tensor.format.is_complex() { self.gemm.n / 2 * down } else { 0 };
        let start = tensor.pads.iter().map(|pad| pad.start as i64).sum::<i64>();
        let (first, steps) = self.steps(tensor, &axes, |_| true);
        let mut pads = [[0; MOST_AXES]; 2];
        let mut pad_steps = Vec::new();
        for (number, pad) in tensor.pads.iter().enumerate() {
            let (first, steps) =
                self.steps(tensor, &axes, |index| index == pad.free || index == pad.bound);
            pads[0][number] = first - pad.start as i64;
            pads[1][number] = tensor.limit(pad, sizes) as i64 - pad.start as i64;
            pad_steps.push(steps);
        }
        pad_steps.resize(MOST_PADS, Vec::new());
        let arguments = [
            buffer(["a", "b"][factor]),
            int(tensor.format as usize),
            int(tensor.is_conjugated.into()),
            signed(tensor.offset as i64 + first - start),
            vector(steps),
            buffer(MATRICES[factor]),
            long(along_k),
            long(second_column),
            int(tensor.pads.len()),
        ];
        let pads = pads.into_iter().map(Vec::from).chain(pad_steps).map(vector);
        self.launch("contraction_gather", &axes, arguments.into_iter().chain(pads).collect())
    }

    fn scatter(&self) -> Result<Launch, String> {
        let (Contraction { tensors: [.., d], alpha, beta, .. }, at) = (self.problem, self.gemm.d);
        let (axes, (addend, c)) =
            (self.walk([(0, at.element), (1, at.leading), (2, at.batch)]), self.problem.addend());
        let imaginary = if d.format.is_complex() { self.gemm.n / 2 * at.leading } else { 0 };
        let factor = |parts: &[f64; 2]| {
            Argument::Value(
                DataType::Vector(self.gemm.output, 2, Language::OpenCl),
                self.gemm.output.encode(*parts),
            )
        };
        let mut arguments = vec![
            buffer(MATRICES[2]),
            long(imaginary),
            int(d.format as usize),
            factor(alpha),
            factor(beta),
        ];
        for (name, tensor) in [(addend, c), ("d", d)] {
            arguments.extend([
                buffer(name),
                long(tensor.offset),
                vector(self.steps(tensor, &axes, |_| true).1),
            ]);
        }
        require!(
            d.format != NumberFormat::I32
                || [alpha, beta]
                    .iter()
                    .all(|factor| factor[0].fract() == 0.0 && factor[0].abs() <= 16_777_216.0),
            "alpha and beta must be whole numbers of up to 24 bits"
        );
        self.launch("contraction_scatter", &axes, arguments)
    }

    /// How far the indices that are `counted` move in a tensor: when they are all 0, and for one
    /// step along each axis.
    fn steps(
        &self,
        tensor: &Tensor,
        axes: &[(usize, usize)],
        counted: impl Fn(usize) -> bool,
    ) -> (i64, Vec<i64>) {
        let mut first = 0;
        let step = |&(index, _): &(usize, usize)| {
            let stride = if counted(index) { tensor.stride(index) as i64 } else { 0 };
            if !tensor.mirrored.contains(&index) {
                return stride;
            }
            first += (self.problem.sizes[index] as i64 - 1) * stride;
            -stride
        };
        let steps = axes.iter().map(step).collect();
        (first, steps)
    }

    /// A launch with a work-item for each combination of the axes.
    fn launch(
        &self,
        entry: &str,
        axes: &[(usize, usize)],
        arguments: Vec<Argument>,
    ) -> Result<Launch, String> {
        let (count, items) = (
            self.problem.extent(axes.iter().map(|(index, _)| *index)),
            largest_group(self.device).min(256),
        );
        require!(
            count <= i32::MAX as usize,
            "a tensor has {count} elements, and the limit is 2^31"
        );
        let extents =
            vector(axes.iter().map(|(index, _)| self.problem.sizes[*index] as i64).collect());
        let walk = vec![
            int(count),
            int(axes.len()),
            extents,
            vector(axes.iter().map(|(_, stride)| *stride as i64).collect()),
        ];
        Ok(Launch {
            program: 1,
            ..launch(entry, count.div_ceil(items), items, [walk, arguments].concat())?
        })
    }
}

fn signed(value: i64) -> Argument {
    Argument::Value(Element::I64.into(), value.to_le_bytes().into())
}

fn vector(mut values: Vec<i64>) -> Argument {
    values.resize(MOST_AXES, 0);
    let bytes = values.into_iter().flat_map(i64::to_le_bytes).collect();
    Argument::Value(DataType::Array(Box::new(Element::I64.into()), MOST_AXES), bytes)
}

//! The launches of a contraction: gathering each factor, GEMM's own, and scattering the result.

use graphrun_tune::Term;

use super::format::NumberFormat;
use super::problem::{Contraction, Tensor};
use crate::library::extent::Extent;
use crate::library::gemm::problem::{Gemm, Strides};
use crate::library::operation::{Params, Plan};
use crate::library::parameters::{
    buffer, define, int, largest_group, launch, long, require, reserve,
};
use crate::model::data_type::DataType;
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::language::Language;
use crate::model::steps::{ArgumentTerms, LaunchTerms};

/// The limits of `contraction.cl`.
const MOST_AXES: usize = 16;
const MOST_PADS: usize = 4;
/// The buffers that GEMM gets in place of its A, B and D.
const MATRICES: [&str; 3] = ["matrix_a", "matrix_b", "sums"];

impl<S: Extent> Contraction<S> {
    /// [`Operation::plan`](crate::library::Operation::plan), for plain or traced sizes.
    pub fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        require!(
            device.language == Language::OpenCl,
            "this type or contraction has no CUDA form; drop `language`"
        );
        require!(self.sizes.len() < MOST_AXES, "a contraction may have {} indices", MOST_AXES - 1);
        require!(
            self.tensors.iter().all(|tensor| tensor.pads.len() <= MOST_PADS),
            "a tensor may have {MOST_PADS} zero pads"
        );
        let gemm = self.real_product();
        let mut plan = gemm.plan(device, params)?;
        for argument in plan.launches.iter_mut().flat_map(|launch| &mut launch.arguments) {
            match argument {
                ArgumentTerms::Buffer(name) if name == "a" => *name = MATRICES[0].into(),
                ArgumentTerms::Buffer(name) if name == "b" => *name = MATRICES[1].into(),
                ArgumentTerms::Buffer(name) if name == "c" || name == "d" => {
                    *name = MATRICES[2].into()
                }
                _ => {}
            }
        }
        let matrices = [(gemm.input, gemm.a), (gemm.input, gemm.b), (gemm.output, gemm.d)];
        for (name, (element, at)) in MATRICES.into_iter().zip(matrices) {
            reserve(&mut plan, device, name, element, at.batch.times(gemm.batch))?;
        }
        plan.helper = Some(("contraction.cl", vec![define("MATRIX_BITS", 8 * gemm.input.size())]));
        let planner = Planner { problem: self, gemm: &gemm, device, groups: self.groups() };
        if gemm.alpha != 0.0.into() {
            plan.launches.splice(..0, [planner.gather(0)?, planner.gather(1)?]);
        }
        plan.launches.push(planner.scatter()?);
        Ok(plan)
    }
}

struct Planner<'a, S: Extent> {
    problem: &'a Contraction<S>,
    gemm: &'a Gemm<S>,
    device: &'a Device,
    groups: [Vec<usize>; 4],
}

impl<S: Extent> Planner<'_, S> {
    /// Each index of some groups, with its stride in a dense matrix. Each group comes with the
    /// stride of its first index. The result is in the matrix's own order, fastest axis first.
    fn walk(&self, groups: [(usize, S); 3]) -> Vec<(usize, S)> {
        let mut axes = Vec::new();
        for (group, mut stride) in groups {
            for &index in &self.groups[group] {
                axes.push((index, stride));
                stride = stride.times(self.problem.sizes[index]);
            }
        }
        axes.retain(|(index, _)| !self.problem.sizes[*index].is(1));
        axes.sort_by_key(|(_, stride)| *stride);
        axes
    }

    fn gather(&self, factor: usize) -> Result<LaunchTerms, String> {
        let (Contraction { sizes, tensors, .. }, at) = (self.problem, self.gemm.factors()[factor]);
        let (tensor, Strides { element: down, leading: along_k, batch, .. }) =
            (&tensors[factor], at);
        // An element's lanes are neighbours along K. B's second column for a complex number comes
        // after all the first ones.
        let axes =
            self.walk([(factor, down), (3, along_k.times(tensor.format.lanes())), (2, batch)]);
        let second_column = if factor == 1 && tensor.format.is_complex() {
            self.gemm.n.cdiv(2).times(down)
        } else {
            0.into()
        };
        let start = tensor.pads.iter().map(|pad| pad.start).sum::<usize>();
        let (first, steps) = self.steps(tensor, &axes, |_| true);
        let mut pads = [Vec::new(), Vec::new()];
        let mut pad_steps = Vec::new();
        for pad in &tensor.pads {
            let (first, steps) =
                self.steps(tensor, &axes, |index| index == pad.free || index == pad.bound);
            pads[0].push(first - pad.start);
            pads[1].push(tensor.limit(pad, sizes).term() - pad.start);
            pad_steps.push(steps);
        }
        pad_steps.resize(MOST_PADS, Vec::new());
        let arguments = [
            buffer(["a", "b"][factor]),
            int(tensor.format as usize),
            int(usize::from(tensor.is_conjugated)),
            long(first + tensor.offset - start),
            vector(steps),
            buffer(MATRICES[factor]),
            long(along_k),
            long(second_column),
            int(tensor.pads.len()),
        ];
        let pads = pads.into_iter().chain(pad_steps).map(vector);
        self.launch("contraction_gather", &axes, arguments.into_iter().chain(pads).collect())
    }

    fn scatter(&self) -> Result<LaunchTerms, String> {
        let (Contraction { tensors: [.., d], alpha, beta, .. }, at) = (self.problem, self.gemm.d);
        let (axes, (addend, c)) =
            (self.walk([(0, at.element), (1, at.leading), (2, at.batch)]), self.problem.addend());
        let imaginary =
            if d.format.is_complex() { self.gemm.n.cdiv(2).times(at.leading) } else { 0.into() };
        let factor = |parts: &[S::Real; 2]| {
            let kind = DataType::Vector(self.gemm.output, 2, Language::OpenCl);
            ArgumentTerms::list(kind, self.gemm.output, parts.map(Into::into))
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
                || [alpha, beta].iter().all(|factor| S::is_small_integer(factor[0])),
            "alpha and beta must be whole numbers of up to 24 bits"
        );
        self.launch("contraction_scatter", &axes, arguments)
    }

    /// How far the indices that are `counted` move in a tensor: when they are all 0, and for one
    /// step along each axis.
    fn steps(
        &self,
        tensor: &Tensor<S>,
        axes: &[(usize, S)],
        counted: impl Fn(usize) -> bool,
    ) -> (Term, Vec<Term>) {
        let mut first = Term::Integer(0);
        let step = |&(index, _): &(usize, S)| {
            let stride =
                if counted(index) { tensor.stride(index).term() } else { Term::Integer(0) };
            if !tensor.mirrored.contains(&index) {
                return stride;
            }
            first = (self.problem.sizes[index].term() - 1_i64) * stride.clone() + first.clone();
            stride * -1_i64
        };
        let steps = axes.iter().map(step).collect();
        (first, steps)
    }

    /// A launch with a work-item for each combination of the axes.
    fn launch(
        &self,
        entry: &str,
        axes: &[(usize, S)],
        arguments: Vec<ArgumentTerms>,
    ) -> Result<LaunchTerms, String> {
        let (count, items) = (
            self.problem.extent(axes.iter().map(|(index, _)| *index)),
            largest_group(self.device).min(256),
        );
        require!(
            !count.exceeds(i32::MAX as usize),
            "a tensor has {count} elements, and the limit is 2^31"
        );
        let extents =
            vector(axes.iter().map(|(index, _)| self.problem.sizes[*index].term()).collect());
        let walk = vec![
            int(count),
            int(axes.len()),
            extents,
            vector(axes.iter().map(|(_, stride)| stride.term()).collect()),
        ];
        Ok(LaunchTerms {
            program: 1,
            ..launch(entry, count.cdiv(items), items, [walk, arguments].concat())?
        })
    }
}

fn vector(terms: Vec<Term>) -> ArgumentTerms {
    ArgumentTerms::list(
        DataType::Array(Box::new(Element::I64.into()), MOST_AXES),
        Element::I64,
        terms,
    )
}

//! Reads ProblemSizes, and builds the contraction for each problem. A GEMM is one too.

use graphrun_kernels::library::{Contraction, Extent, Tensor, ZeroPad};

use super::convolution::Lowered;
use super::globals::Globals;
use super::indices::{Factor, MOST_STRIDE};
use super::notes::Notes;
use super::problem_type::ProblemType;
use super::range::{Descriptor, combinations, completed, number, point, read_range};
use super::yaml::{Content, Map, Node, Result};

const STRIDES: [&str; 4] = ["stridesA", "stridesB", "stridesC", "stridesD"];
const PADS: [&str; 4] = ["padStartA", "padEndA", "padStartB", "padEndB"];

/// The problems of one size group.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    /// Each range has a descriptor for every size and every leading dimension.
    ranges: Vec<Vec<Descriptor>>,
    exacts: Vec<Size>,
}

/// One problem as the file gives it.
#[derive(Clone, Debug, Default)]
struct Size {
    /// The sizes, then for a GEMM `ldd`, `ldc`, `lda` and `ldb`. A leading dimension that is too
    /// small is raised later.
    numbers: Vec<usize>,
    /// What was spelt out under each of [`STRIDES`] and [`PADS`].
    strides: [Vec<Option<usize>>; 4],
    pads: [Vec<Option<usize>>; 4],
    is_of_range: bool,
}

impl Sizes {
    /// The sizes of a group that names none: 64, 128, 256 and 448.
    pub fn standard(kind: &ProblemType) -> Self {
        let mut range = vec![Descriptor::steps(64, 64, 64, 512), Descriptor::SameAs(0)];
        range.resize(kind.indices.kept.max(2), Descriptor::only(1));
        Self { ranges: vec![completed(range, kind)], exacts: Vec::new() }
    }

    pub fn read(entries: &[Node], kind: &ProblemType, notes: &mut Notes) -> Result<Self> {
        let mut sizes = Self::default();
        for entry in entries {
            for (name, key, value) in entry.map("an entry of ProblemSizes")?.iter() {
                match (name, &value.content, &kind.convolution) {
                    ("Range", ..) => sizes.ranges.push(read_range(value, kind)?),
                    ("Exact", Content::Map(map), _) => {
                        sizes.exacts.push(read_map(value, map, kind)?)
                    }
                    ("Exact", ..) => sizes.exacts.push(read_exact(value, kind)?),
                    ("MinStride", ..) => notes.no_effect("entries", name),
                    ("Conv", _, Some(convolution)) => {
                        let Lowered { sizes: numbers, strides, pads: [start, end] } =
                            convolution.lower(value)?;
                        let mut size = Size { numbers, ..Size::default() };
                        (size.strides[0], size.pads[0], size.pads[1]) = (strides, start, end);
                        sizes.exacts.push(size);
                    }
                    ("Conv", ..) => {
                        return Err(
                            key.error("a Conv size needs an OperationType that is a convolution")
                        );
                    }
                    _ => {
                        return Err(
                            key.error(format!("`{name}` is no size; write Range, Exact or Conv"))
                        );
                    }
                }
            }
        }
        Ok(sizes)
    }

    /// The number of problems, repeats included.
    pub fn count(&self) -> u64 {
        let ranges = self.ranges.iter().map(|range| combinations(range));
        ranges.fold(self.exacts.len() as u64, u64::saturating_add)
    }

    /// Every problem, in Tensile's order.
    pub fn problems(&self, kind: &ProblemType, globals: &Globals) -> Vec<Contraction> {
        let expand =
            |range| (0..combinations(range)).map(move |index| point(range, index as usize));
        let sizes = self.ranges.iter().map(Vec::as_slice).flat_map(expand);
        let sizes = sizes.map(|numbers| Size { numbers, is_of_range: true, ..Size::default() });
        let mut problems = Vec::from_iter(
            sizes
                .chain(self.exacts.iter().cloned())
                .map(|size| size.contraction(&size.numbers, kind, globals)),
        );
        if globals.sort_problems {
            problems.sort_by_cached_key(|problem| tuple(problem, kind));
        }
        problems
    }
}

/// A problem as Tensile writes it: the sizes, then for a GEMM `ldd`, `ldc`, `lda` and `ldb`.
pub fn tuple(problem: &Contraction, kind: &ProblemType) -> Vec<usize> {
    let leading = leading_dimensions(problem).into_iter().take(kind.leading_dimensions());
    problem.sizes.iter().copied().chain(leading).collect()
}

/// The second stride of D, C, A and B.
pub fn leading_dimensions(problem: &Contraction) -> [usize; 4] {
    [3, 2, 0, 1]
        .map(|operand| problem.tensors[operand].axes.get(1).map_or(1, |(_, stride)| *stride))
}

/// The problem of a [`tuple`], without strides or pads of its own.
pub fn plain_problem<S: Extent>(
    numbers: &[S],
    kind: &ProblemType,
    globals: &Globals,
) -> Contraction<S> {
    Size::default().contraction(numbers, kind, globals)
}

impl Size {
    fn contraction<S: Extent>(
        &self,
        numbers: &[S],
        kind: &ProblemType,
        globals: &Globals,
    ) -> Contraction<S> {
        let (types, kept) = (kind.types, kind.indices.kept);
        let result = Factor { indices: (0..kept).collect(), ..Factor::default() };
        let tensor = |operand: usize| {
            let factor = kind.indices.factors.get(operand).unwrap_or(&result);
            let format = types.inputs.get(operand).copied().unwrap_or(types.output);
            Tensor {
                mirrored: factor.mirrored.clone(),
                pads: self.zero_pads(operand, factor),
                is_conjugated: factor.is_conjugated && format.is_complex(),
                ..Tensor::new(
                    format,
                    globals.offsets[operand].into(),
                    self.axes(numbers, operand, factor, kind),
                )
            }
        };
        Contraction {
            sizes: numbers[..kind.rank()].into(),
            kept,
            tensors: [0, 1, 2, 3].map(tensor),
            alpha: globals.alpha.factor(types.compute, 4).map(Into::into),
            beta: if kind.use_beta { globals.beta.factor(types.compute, 5) } else { [0.0; 2] }
                .map(Into::into),
            in_place: globals.in_place,
        }
    }

    /// A stride that is not given spans the axis before it.
    fn axes<S: Extent>(
        &self,
        numbers: &[S],
        operand: usize,
        factor: &Factor,
        kind: &ProblemType,
    ) -> Vec<(usize, S)> {
        let (leading, mut next) = (numbers.get(kind.rank() + [2, 3, 1, 0][operand]), S::from(1));
        let axis = |(axis, &index): (usize, &usize)| {
            let fixed = factor.fixed_strides.iter().rfind(|(fixed, _)| *fixed == index);
            let usual = leading.filter(|_| axis == 1).map_or(next, |least| next.max(*least));
            let given = self.strides[operand].get(axis).copied().flatten();
            let stride = fixed.map(|(_, stride)| *stride).or(given).map_or(usual, S::from);
            next = stride.times(numbers[index]);
            (index, stride)
        };
        factor.indices.iter().enumerate().map(axis).collect()
    }

    fn zero_pads(&self, operand: usize, factor: &Factor) -> Vec<ZeroPad> {
        // Tensile gives the problems of a Range none of B's pads.
        let pads = factor.pads.iter().enumerate().filter(|_| !(self.is_of_range && operand == 1));
        pads.map(|(number, pad)| {
            let [start, end] = [0, 1].map(|end| {
                pad.ends[end]
                    .or(self.pads[2 * operand + end].get(number).copied().flatten())
                    .unwrap_or(0)
            });
            ZeroPad { free: pad.free, bound: pad.bound, start, end }
        })
        .collect()
    }
}

fn read_exact(node: &Node, kind: &ProblemType) -> Result<Size> {
    let (items, rank) = (node.list("an Exact size")?, kind.rank());
    let most = rank + kind.leading_dimensions();
    if items.len() != rank && items.len() != most {
        let sizes = if rank == 4 { "M, N, batch, K" } else { "M, N, K" };
        let forms = match kind.is_gemm() {
            true => format!("[{sizes}] or [{sizes}, ldd, ldc, lda, ldb]"),
            false => format!("one for each of the {rank} indices"),
        };
        return Err(
            node.error(format!("this Exact size has {} numbers; write {forms}", items.len()))
        );
    }
    let numbers = items.iter().enumerate().map(|(index, item)| number(item, index < rank));
    Ok(Size { numbers: numbers.collect::<Result<_>>()?, ..Size::default() })
}

fn read_map(node: &Node, map: &Map, kind: &ProblemType) -> Result<Size> {
    let sizes = map.get("sizes").ok_or_else(|| node.error("this Exact size has no `sizes`"))?;
    let (mut size, factors) = (read_exact(sizes, kind)?, &kind.indices.factors);
    for (name, key, value) in map.iter().filter(|(.., value)| value.is_set()) {
        let given = || {
            let numbers = value.ints(name, -1..=MOST_STRIDE)?;
            Ok(Vec::from_iter(numbers.into_iter().map(|number| usize::try_from(number).ok())))
        };
        if let Some(operand) = STRIDES.iter().position(|key| *key == name) {
            size.strides[operand] = given()?;
            let axes =
                factors.get(operand).map_or(kind.indices.kept, |factor| factor.indices.len());
            if kind.is_gemm() && size.strides[operand].len() > axes.max(3) {
                return Err(value.error(format!("{name} is [element, leading, batch]")));
            }
        } else if let Some(list) = PADS.iter().position(|key| *key == name) {
            size.pads[list] = given()?;
            let mut pairs = factors[list / 2].pads.iter().zip(&size.pads[list]);
            if pairs.any(|(pad, given)| {
                pad.ends[list % 2].zip(*given).is_some_and(|(fixed, given)| fixed != given)
            }) {
                return Err(value.error(format!(
                    "{name} contradicts the ProblemType's pad; write -1 in one of them"
                )));
            }
        } else if name != "sizes" && name != "count" {
            let keys = [STRIDES, PADS].concat().join(", ");
            return Err(key.error(format!("an Exact size has no `{name}`; it takes sizes, {keys}")));
        }
    }
    Ok(size)
}

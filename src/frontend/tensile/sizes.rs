//! Reads ProblemSizes, counts its problems without listing them, and builds the GEMM for each.

use graphrun_kernels::library::{Gemm, Strides};

use super::globals::Globals;
use super::notes::Notes;
use super::problem_type::{MOST_STRIDE, ProblemType};
use super::yaml::{Content, Map, Node, Result};

const MOST_SIZE: i64 = 1 << 32;

/// The problems of one size group.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    /// Each range has a descriptor for every size and every leading dimension.
    ranges: Vec<Vec<Descriptor>>,
    exacts: Vec<Size>,
}

/// One problem as the file gives it.
#[derive(Clone, Debug)]
struct Size {
    /// The sizes, then `ldd`, `ldc`, `lda` and `ldb`. A leading dimension that is too small is
    /// raised later.
    numbers: Vec<usize>,
    /// The strides that were spelt out for A, B, C and D: element, leading and batch.
    strides: [[Option<usize>; 3]; 4],
}

#[derive(Clone, Copy, Debug)]
enum Descriptor {
    /// The current value of an earlier index.
    SameAs(usize),
    /// `count` values, with a step that grows after each use.
    Steps { first: usize, step: usize, growth: usize, count: usize },
}

impl Sizes {
    /// The sizes of a group that names none: 64, 128, 256 and 448.
    pub fn standard(kind: &ProblemType) -> Self {
        let mut range = vec![Descriptor::steps(64, 64, 64, 512), Descriptor::SameAs(0)];
        range.extend(kind.batched.then_some(Descriptor::only(1)));
        Self { ranges: vec![completed(range, kind)], exacts: Vec::new() }
    }

    pub fn read(entries: &[Node], kind: &ProblemType, notes: &mut Notes) -> Result<Self> {
        let mut sizes = Self::default();
        for entry in entries {
            for (name, key, value) in entry.map("an entry of ProblemSizes")?.iter() {
                match (name, &value.content) {
                    ("Range", _) => sizes.ranges.push(read_range(value, kind)?),
                    ("Exact", Content::Map(map)) => sizes.exacts.push(read_map(value, map, kind)?),
                    ("Exact", _) => sizes.exacts.push(read_exact(value, kind)?),
                    ("MinStride", _) => notes.no_effect("entries", name),
                    ("Conv", _) => return Err(key.error("Conv (a convolution) is not supported")),
                    _ => {
                        return Err(key.error(format!("`{name}` is no size; write Range or Exact")));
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
    pub fn problems(&self, kind: &ProblemType, globals: &Globals) -> Vec<Gemm> {
        let expand =
            |range| (0..combinations(range)).map(move |index| point(range, index as usize));
        let sizes = self.ranges.iter().map(Vec::as_slice).flat_map(expand);
        let mut problems: Vec<_> =
            sizes.chain(self.exacts.iter().cloned()).map(|size| size.gemm(kind, globals)).collect();
        if globals.sort_problems {
            problems.sort_by_cached_key(|gemm| tuple(gemm, kind));
        }
        problems
    }
}

/// A problem as Tensile writes it: the sizes, then `ldd`, `ldc`, `lda` and `ldb`.
pub fn tuple(gemm: &Gemm, kind: &ProblemType) -> Vec<usize> {
    let batch = kind.batched.then_some(gemm.batch);
    let leading = [gemm.d, gemm.c, gemm.a, gemm.b].map(|strides| strides.leading);
    [gemm.m, gemm.n].into_iter().chain(batch).chain([gemm.k]).chain(leading).collect()
}

impl Size {
    fn gemm(&self, kind: &ProblemType, globals: &Globals) -> Gemm {
        let (sizes, leading) = self.numbers.split_at(kind.rank());
        let (m, n, k) = (sizes[0], sizes[1], sizes[sizes.len() - 1]);
        let strides = |operand: usize, least: usize, (rows, columns): (usize, usize)| {
            let fixed = kind.fixed_strides.get(operand).copied().unwrap_or_default();
            let given = |axis: usize| fixed[axis].or(self.strides[operand][axis]);
            let element = given(0).unwrap_or(1);
            let leading = given(1).unwrap_or(least.max(rows.saturating_mul(element)));
            let batch = given(2).unwrap_or(leading.saturating_mul(columns));
            Strides { offset: globals.offsets[operand], element, leading, batch }
        };
        Gemm {
            output: kind.output,
            batch: if kind.batched { sizes[2] } else { 1 },
            alpha: globals.alpha.factor(kind.compute, 4),
            beta: if kind.use_beta { globals.beta.factor(kind.compute, 5) } else { 0.0 },
            a: strides(0, leading[2], if kind.transpose_a { (k, m) } else { (m, k) }),
            b: strides(1, leading[3], if kind.transpose_b { (n, k) } else { (k, n) }),
            c: strides(2, leading[1], (m, n)),
            d: strides(3, leading[0], (m, n)),
            in_place: globals.in_place,
            ..Gemm::new(kind.input, m, n, k, kind.transpose_a, kind.transpose_b)
        }
    }
}

impl Descriptor {
    fn only(value: usize) -> Self {
        Self::Steps { first: value, step: 0, growth: 0, count: 1 }
    }

    /// The values from `first` to `last`. As in Tensile, `first` is included even if it is above
    /// `last`.
    fn steps(first: usize, step: usize, growth: usize, last: usize) -> Self {
        let room = last.saturating_sub(first);
        // The count is found by bisection, since there may be billions of values.
        let (mut within, mut count) = (0, room + 2);
        while count - within > 1 {
            let uses = within.midpoint(count);
            *(if distance(step, growth, uses) <= room { &mut within } else { &mut count }) = uses;
        }
        let count = if first > last { 1 } else { count };
        Self::Steps { first, step, growth, count }
    }

    fn count(self) -> usize {
        match self {
            Self::SameAs(_) => 1,
            Self::Steps { count, .. } => count,
        }
    }
}

/// The sum of the first `uses` steps, where each step is `growth` longer than the one before.
fn distance(step: usize, growth: usize, uses: usize) -> usize {
    let growths = uses.saturating_mul(uses.saturating_sub(1)) / 2;
    uses.saturating_mul(step).saturating_add(growths.saturating_mul(growth))
}

fn combinations(range: &[Descriptor]) -> u64 {
    range.iter().fold(1, |all, descriptor| all.saturating_mul(descriptor.count() as u64))
}

/// The combination with this index in a range. The range's first descriptor varies fastest.
fn point(range: &[Descriptor], mut index: usize) -> Size {
    let mut numbers = Vec::with_capacity(range.len());
    for &descriptor in range {
        numbers.push(match descriptor {
            Descriptor::SameAs(earlier) => numbers[earlier],
            Descriptor::Steps { first, step, growth, count } => {
                first + distance(step, growth, index % count)
            }
        });
        index /= descriptor.count();
    }
    Size { numbers, strides: Default::default() }
}

/// Fills in what a range leaves out. A missing size equals M, and a missing leading dimension is
/// the least possible.
fn completed(mut range: Vec<Descriptor>, kind: &ProblemType) -> Vec<Descriptor> {
    range.resize(range.len().max(kind.rank()), Descriptor::SameAs(0));
    range.resize(kind.rank() + 4, Descriptor::only(0));
    range
}

/// Reads a size or a leading dimension. A leading dimension of -1 means the least possible.
fn number(node: &Node, is_size: bool) -> Result<usize> {
    let number = match is_size {
        true => node.int("a size", 0..=MOST_SIZE)?,
        false => node.int("a leading dimension", -1..=MOST_SIZE)?,
    };
    Ok(number.max(0) as usize)
}

fn read_range(node: &Node, kind: &ProblemType) -> Result<Vec<Descriptor>> {
    let descriptor = |(index, node): (usize, &Node)| {
        let Content::List(items) = &node.content else {
            let earlier = node.int("", 0..=index as i64 - 1).map_err(|_| {
                node.error(
                    "a bare number in a Range names an earlier index; for a size, write [64]",
                )
            })?;
            return Ok(Descriptor::SameAs(earlier as usize));
        };
        let numbers = items.iter().map(|item| number(item, index < kind.rank()));
        let [first, step, growth, last] = match numbers.collect::<Result<Vec<_>>>()?[..] {
            [value] => return Ok(Descriptor::only(value)),
            [first, last] => [first, first, 0, last],
            [first, step, last] => [first, step, 0, last],
            [first, step, growth, last] => [first, step, growth, last],
            _ => {
                let forms =
                    "[size], [first, last], [first, step, last] or [first, step, growth, last]";
                return Err(node.error(format!("an index of a Range is {forms}")));
            }
        };
        if step == 0 && growth == 0 && first <= last {
            return Err(node.error("this Range has a step of 0 and would never end"));
        }
        Ok(Descriptor::steps(first, step, growth, last))
    };
    let range = node.list("a Range")?.iter().enumerate().map(descriptor);
    match range.collect::<Result<Vec<_>>>()? {
        range if range.is_empty() => Err(node.error("this Range is empty")),
        range => Ok(completed(range, kind)),
    }
}

fn read_exact(node: &Node, kind: &ProblemType) -> Result<Size> {
    let (items, rank) = (node.list("an Exact size")?, kind.rank());
    if items.len() != rank && items.len() != rank + 4 {
        let sizes = if kind.batched { "M, N, batch, K" } else { "M, N, K" };
        return Err(node.error(format!(
            "this Exact size has {} numbers; write [{sizes}] or [{sizes}, ldd, ldc, lda, ldb]",
            items.len()
        )));
    }
    let numbers = items.iter().enumerate().map(|(index, item)| number(item, index < rank));
    let mut numbers = numbers.collect::<Result<Vec<_>>>()?;
    numbers.resize(rank + 4, 0);
    Ok(Size { numbers, strides: Default::default() })
}

fn read_map(node: &Node, map: &Map, kind: &ProblemType) -> Result<Size> {
    let sizes = map.get("sizes").ok_or_else(|| node.error("this Exact size has no `sizes`"))?;
    let mut size = read_exact(sizes, kind)?;
    for (name, key, value) in map.iter().filter(|(.., value)| value.is_set()) {
        let keys = ["stridesA", "stridesB", "stridesC", "stridesD"];
        if let Some(operand) = keys.iter().position(|key| *key == name) {
            let given = value.ints(name, -1..=MOST_STRIDE)?;
            if given.len() > 3 {
                return Err(value.error(format!("{name} is [element, leading, batch]")));
            }
            for (stride, given) in size.strides[operand].iter_mut().zip(given) {
                *stride = usize::try_from(given).ok();
            }
        } else if name.starts_with("padStart") || name.starts_with("padEnd") {
            return Err(key.error(format!("{name} (a convolution feature) is not supported")));
        } else if name != "sizes" && name != "count" {
            let message =
                format!("an Exact size has no `{name}`; it takes sizes, {}", keys.join(", "));
            return Err(key.error(message));
        }
    }
    Ok(size)
}

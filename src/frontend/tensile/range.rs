//! Reads a Range of sizes, and counts its combinations without listing them.

use super::problem_type::ProblemType;
use super::yaml::{Content, Node, Result};

const MOST_SIZE: i64 = 1 << 32;

#[derive(Clone, Copy, Debug)]
pub enum Descriptor {
    /// The current value of an earlier index.
    SameAs(usize),
    /// `count` values, with a step that grows after each use.
    Steps { first: usize, step: usize, growth: usize, count: usize },
}

impl Descriptor {
    pub fn only(value: usize) -> Self {
        Self::Steps { first: value, step: 0, growth: 0, count: 1 }
    }

    /// The values from `first` to `last`. As in Tensile, `first` is included even if it is above
    /// `last`.
    pub fn steps(first: usize, step: usize, growth: usize, last: usize) -> Self {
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

pub fn combinations(range: &[Descriptor]) -> u64 {
    range.iter().fold(1, |all, descriptor| all.saturating_mul(descriptor.count() as u64))
}

/// The combination with this index in a range. The range's first descriptor varies fastest.
pub fn point(range: &[Descriptor], mut index: usize) -> Vec<usize> {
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
    numbers
}

/// Fills in what a range leaves out. A missing size equals M, and a missing leading dimension is
/// the least possible.
pub fn completed(mut range: Vec<Descriptor>, kind: &ProblemType) -> Vec<Descriptor> {
    range.resize(range.len().max(kind.rank()), Descriptor::SameAs(0));
    range.resize(kind.rank() + kind.leading_dimensions(), Descriptor::only(0));
    range
}

/// Reads a size or a leading dimension. A leading dimension of -1 means the least possible.
pub fn number(node: &Node, is_size: bool) -> Result<usize> {
    let number = match is_size {
        true => node.int("a size", 0..=MOST_SIZE)?,
        false => node.int("a leading dimension", -1..=MOST_SIZE)?,
    };
    Ok(number.max(0) as usize)
}

pub fn read_range(node: &Node, kind: &ProblemType) -> Result<Vec<Descriptor>> {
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

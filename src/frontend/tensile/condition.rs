//! Tensile's `Assert...` parameters. A solution skips a problem that does not meet their
//! conditions.

use graphrun_kernels::library::Contraction;

use super::indices::MOST_STRIDE;
use super::yaml::{Node, Result};

/// A list of comparisons, which must all hold.
#[derive(Clone, Debug)]
pub struct Condition(Vec<(Quantity, Relation, f64)>);

#[derive(Clone, Copy, Debug)]
enum Quantity {
    /// The problem's size at this index.
    Size(usize),
    /// The size of the first index that only A, or only B, has.
    Free(usize),
    /// The size of the last index, which is summed over.
    K,
    /// The stride of an operand along an axis. The operands A to D are numbered from 0.
    Stride(usize, usize),
    Alpha,
    Beta,
    InPlace,
    /// The arithmetic intensity: operations for each byte that is read or written.
    Intensity,
}

#[derive(Clone, Copy, Debug)]
enum Relation {
    Equal,
    Above,
    Below,
    AtLeast,
    AtMost,
    Multiple,
}

impl Condition {
    /// Reads the condition of an `Assert...` parameter. Returns `None` for any other parameter.
    pub fn read(name: &str, value: &Node) -> Result<Option<Self>> {
        use {Quantity::*, Relation::*};
        // The value `off` switches the parameter's condition off.
        let one = |quantity, relation, least, off| {
            let number = value.int(name, least..=1 << 32)?;
            Ok((number != off).then_some((quantity, relation, number as f64)).into_iter().collect())
        };
        let each = |quantity: &dyn Fn(usize) -> Quantity, relation| {
            let mut tests = Vec::new();
            for (_, index, number) in value.map(name)?.iter() {
                let index = index.int(&format!("an index of {name}"), 0..=15)? as usize;
                let number = number.int(name, -1..=MOST_STRIDE)?;
                tests.extend((number != -1).then_some((quantity(index), relation, number as f64)));
            }
            Ok(tests)
        };
        let tests = match name {
            "AssertFree0ElementMultiple" => one(Free(0), Multiple, 1, 1),
            "AssertFree1ElementMultiple" => one(Free(1), Multiple, 1, 1),
            "AssertSummationElementMultiple" => one(K, Multiple, 1, 1),
            "AssertAlphaValue" => one(Alpha, Equal, -1, 0),
            "AssertBetaValue" => one(Beta, Equal, -1, 0),
            "AssertCEqualsD" => one(InPlace, Equal, 0, 0),
            "AssertAIGreaterThanEqual" => one(Intensity, AtLeast, -1, -1),
            "AssertAILessThanEqual" => one(Intensity, AtMost, -1, -1),
            "AssertSizeEqual" => each(&Size, Equal),
            "AssertSizeGreaterThan" => each(&Size, Above),
            "AssertSizeLessThan" => each(&Size, Below),
            "AssertSizeMultiple" => each(&Size, Multiple),
            "AssertStrideAEqual" => each(&|axis| Stride(0, axis), Equal),
            "AssertStrideBEqual" => each(&|axis| Stride(1, axis), Equal),
            "AssertStrideCEqual" => each(&|axis| Stride(2, axis), Equal),
            "AssertStrideDEqual" => each(&|axis| Stride(3, axis), Equal),
            _ => return Ok(None),
        };
        tests.map(|tests| Some(Self(tests)))
    }

    /// Returns the first of the problem's values that violates the condition.
    pub fn violation(&self, problem: &Contraction) -> Option<f64> {
        self.0.iter().find_map(|&(quantity, relation, bound)| {
            let value = quantity.of(problem)?;
            let holds = match relation {
                Relation::Equal => value == bound,
                Relation::Above => value > bound,
                Relation::Below => value < bound,
                Relation::AtLeast => value >= bound,
                Relation::AtMost => value <= bound,
                Relation::Multiple => value % bound == 0.0,
            };
            (!holds).then_some(value)
        })
    }
}

impl Quantity {
    /// The quantity's value in a problem, or `None` if this kind of problem has no such index.
    fn of(self, problem: &Contraction) -> Option<f64> {
        let Contraction { sizes, kept, tensors, alpha, beta, in_place } = problem;
        Some(match self {
            Self::Size(index) => *sizes.get(index)? as f64,
            Self::Free(factor) => {
                let is_in_other =
                    |index: &usize| tensors[1 - factor].axes.iter().any(|(axis, _)| axis == index);
                sizes[(0..*kept).find(|index| !is_in_other(index))?] as f64
            }
            Self::K => *sizes.last()? as f64,
            Self::Stride(operand, axis) => tensors[operand].axes.get(axis)?.1 as f64,
            Self::Alpha => alpha[0],
            Self::Beta => beta[0],
            Self::InPlace => u8::from(*in_place).into(),
            Self::Intensity => {
                let [a, b, c, d] = tensors.each_ref().map(|tensor| {
                    problem.extent(tensor.axes.iter().map(|(index, _)| *index)) as f64
                        * tensor.format.size() as f64
                });
                2.0 * problem.extent(0..sizes.len()) as f64
                    / (a + b + d + if *beta == [0.0; 2] { 0.0 } else { c })
            }
        })
    }
}

//! Tensile's `Assert...` parameters. A solution skips a problem that does not meet their
//! conditions.

use graphrun_kernels::library::{Contraction, Extent};
use graphrun_tune::{Operator, Term};

use super::indices::MOST_STRIDE;
use super::yaml::{Node, Result};

/// A list of comparisons, which must all hold.
#[derive(Clone, Debug)]
pub struct Condition(Vec<(Quantity, Relation, i64)>);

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
            Ok((number != off).then_some((quantity, relation, number)).into_iter().collect())
        };
        let each = |quantity: &dyn Fn(usize) -> Quantity, relation| {
            let mut tests = Vec::new();
            for (_, index, number) in value.map(name)?.iter() {
                let index = index.int(&format!("an index of {name}"), 0..=15)? as usize;
                let number = number.int(name, -1..=MOST_STRIDE)?;
                tests.extend((number != -1).then_some((quantity(index), relation, number)));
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

    /// Each quantity that the condition tests in a problem, with its test.
    pub fn tests(&self, problem: &Contraction<impl Extent>) -> Vec<(Term, Term)> {
        let test = |&(quantity, relation, bound): &(Quantity, Relation, i64)| {
            let (value, bound) = (quantity.of(problem)?, Term::from(bound));
            let test = match relation {
                Relation::Equal => value.clone().with(Operator::Equal, bound),
                Relation::Above => bound.with(Operator::Less, value.clone()),
                Relation::Below => value.clone().with(Operator::Less, bound),
                Relation::AtLeast => bound.with(Operator::AtMost, value.clone()),
                Relation::AtMost => value.clone().with(Operator::AtMost, bound),
                Relation::Multiple => (value.clone() % bound).with(Operator::Equal, 0_i64),
            };
            Some((value, test))
        };
        self.0.iter().filter_map(test).collect()
    }
}

impl Quantity {
    /// The quantity's value in a problem, or `None` if this kind of problem has no such index.
    fn of<S: Extent>(self, problem: &Contraction<S>) -> Option<Term> {
        let Contraction { sizes, kept, tensors, alpha, beta, in_place } = problem;
        Some(match self {
            Self::Size(index) => sizes.get(index)?.term(),
            Self::Free(factor) => {
                let is_in_other =
                    |index: &usize| tensors[1 - factor].axes.iter().any(|(axis, _)| axis == index);
                sizes[(0..*kept).find(|index| !is_in_other(index))?].term()
            }
            Self::K => sizes.last()?.term(),
            Self::Stride(operand, axis) => tensors[operand].axes.get(axis)?.1.term(),
            Self::Alpha => alpha[0].into(),
            Self::Beta => beta[0].into(),
            Self::InPlace => i64::from(*in_place).into(),
            Self::Intensity => {
                let [a, b, c, d] = tensors.each_ref().map(|tensor| {
                    let elements = problem.extent(tensor.axes.iter().map(|(index, _)| *index));
                    elements.term().real() * tensor.format.size()
                });
                let bytes = a + b + d + c * usize::from(*beta != [0.0.into(); 2]);
                (problem.extent(0..sizes.len()).term() * 2.0).with(Operator::Divide, bytes)
            }
        })
    }
}

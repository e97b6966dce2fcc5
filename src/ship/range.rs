//! The values of the variables for which a variant is known to be right.

use std::fmt;

use graphrun_kernels::holds;
use graphrun_tune::{Operator, Term, Value};
use indexmap::IndexMap;

use crate::input::Values;
use crate::targets::kernel::OpenVariables;

/// A bound for each of the variables that are numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Range(pub IndexMap<String, Bound>);

#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    Exactly(Value),
    Integers { class: Class, least: i64, most: i64 },
    AtLeast(i64),
    Positive,
    Any,
}

/// Integers, which are counted by their positions from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// Those with this remainder.
    Remainder {
        modulus: i64,
        remainder: i64,
    },
    PowersOfTwo,
}

impl Class {
    pub fn member(self, position: i64) -> Option<i64> {
        match self {
            Self::Remainder { modulus, remainder } => {
                position.checked_mul(modulus)?.checked_add(remainder)
            }
            Self::PowersOfTwo => 2_i64.checked_pow(position.try_into().ok()?),
        }
    }

    /// The position of the largest member that is at most this number.
    pub fn position(self, number: i64) -> i64 {
        match self {
            Self::Remainder { modulus, remainder } => {
                number.saturating_sub(remainder).div_euclid(modulus)
            }
            Self::PowersOfTwo => number.checked_ilog2().map_or(-1, i64::from),
        }
    }

    /// The largest member that is at most this number.
    pub fn floor(self, number: i64) -> Option<i64> {
        self.member(self.position(number))
    }

    fn condition(self, number: Term) -> Term {
        match self {
            Self::Remainder { modulus, remainder } => {
                (number % modulus).with(Operator::Equal, remainder)
            }
            Self::PowersOfTwo => {
                number.clone().with(Operator::BitAnd, number - 1_i64).with(Operator::Equal, 0_i64)
            }
        }
    }
}

impl Bound {
    fn conditions(&self, number: &Term) -> Vec<Term> {
        let at_least = |least: i64| Term::from(least).with(Operator::AtMost, number.clone());
        match *self {
            Self::Exactly(ref value) => Vec::from_iter(
                Term::of(value).map(|value| number.clone().with(Operator::Equal, value)),
            ),
            Self::Integers { class, least, most } => {
                vec![
                    at_least(least),
                    number.clone().with(Operator::AtMost, most),
                    class.condition(number.clone()),
                ]
            }
            Self::AtLeast(least) => vec![at_least(least)],
            Self::Positive => vec![Term::Integer(0).with(Operator::Less, number.clone())],
            Self::Any => Vec::new(),
        }
    }
}

impl Range {
    /// One problem, and no other.
    pub fn exactly(values: &Values, open: &OpenVariables) -> Self {
        let numbers = values.iter().filter(|(name, _)| open.contains_key(*name));
        Self(numbers.map(|(name, value)| (name.clone(), Bound::Exactly(value.clone()))).collect())
    }

    pub fn is_one_problem(&self) -> bool {
        self.0.values().all(|bound| matches!(bound, Bound::Exactly(_)))
    }

    pub fn conditions(&self, open: &OpenVariables) -> Vec<Term> {
        let all = self.0.iter().flat_map(|(name, bound)| bound.conditions(&open[name]));
        all.filter(|condition| *condition != Term::Integer(1)).collect()
    }

    /// Whether a condition is one of the range's own, or asks for a smaller multiple than they do.
    pub fn implies(&self, condition: &Term, open: &OpenVariables) -> bool {
        let is_weaker = |(name, bound): (&String, &Bound)| {
            let Bound::Integers { class: Class::Remainder { modulus, remainder }, .. } = *bound
            else {
                return false;
            };
            let divisors = (2..modulus).filter(|divisor| modulus % divisor == 0);
            divisors
                .map(|modulus| Class::Remainder { modulus, remainder: remainder % modulus })
                .any(|class| class.condition(open[name].clone()) == *condition)
        };
        self.conditions(open).contains(condition) || self.0.iter().any(is_weaker)
    }

    pub fn contains(&self, values: &Values) -> bool {
        self.0.iter().all(|(name, bound)| {
            let conditions =
                values.get(name).and_then(Term::of).map(|number| bound.conditions(&number));
            conditions.is_some_and(|all| all.iter().all(|condition| holds(condition, &|_| None)))
        })
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |(name, bound): (&String, &Bound)| match bound {
            Bound::Exactly(value) => format!("{name} == {value}"),
            Bound::Integers { class, least, most } => {
                let kind = match class {
                    Class::Remainder { modulus: 1, .. } => String::new(),
                    Class::Remainder { modulus, remainder } => {
                        format!(", {name} % {modulus} == {remainder}")
                    }
                    Class::PowersOfTwo => format!(", {name} a power of two"),
                };
                format!("{least} <= {name} <= {most}{kind}")
            }
            Bound::AtLeast(least) => format!("{name} >= {least}"),
            Bound::Positive => format!("{name} > 0"),
            Bound::Any => format!("any {name}"),
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(text)).join(", "))
    }
}

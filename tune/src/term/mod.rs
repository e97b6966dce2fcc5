//! Formulas over the numbers that an application gives at run time.
//!
//! An expression becomes a term once a variant's parameters are known. A term has only numbers and a
//! few operators, and its type shows in its form, so that C and Python can evaluate it too.

mod operator;
mod specialise;

use std::fmt;
use std::ops::{Add, Mul, Rem, Sub};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use operator::Operator;

use crate::value::Value;

/// A formula over numbers. In JSON it is a number, a name, or an operator with a list of operands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Term {
    /// A whole number.
    Integer(i64),
    /// A finite real number.
    Real(f64),
    /// A variable. It holds an integer, unless it is the operand of [`Operator::Float`].
    Variable(Arc<str>),
    /// Build this with [`Term::apply`], which keeps the operands' types in order.
    Operation(Operator, Arc<[Term]>),
}

impl Term {
    /// The variable of this name.
    pub fn variable(name: &str, is_real: bool) -> Self {
        let variable = Self::Variable(name.into());
        if is_real { variable.real() } else { variable }
    }

    /// A value as a term, if it is a finite number or a boolean.
    pub fn of(value: &Value) -> Option<Self> {
        match *value {
            Value::Float(number) => number.is_finite().then_some(Self::Real(number)),
            _ => value.integer().map(Self::Integer),
        }
    }

    /// Applies an operator, and works out at once what needs no variable.
    pub fn apply(operator: Operator, operands: impl Into<Vec<Self>>) -> Self {
        use {Operator::*, Term::Integer};
        let mut operands: Vec<_> = operands.into();
        let numbers = &mut operands[usize::from(operator == If)..];
        if matches!(operator, Divide | Sqrt | Log2 | Log | Exp | Sin | Cos)
            || (numbers.len() > 1 && numbers.iter().any(Self::is_real))
        {
            numbers.iter_mut().for_each(|number| *number = number.clone().real());
        }
        match (operator, &operands[..]) {
            (Add | Subtract, [kept, Integer(0)])
            | (Add, [Integer(0), kept])
            | (Multiply | FloorDivide | CeilDivide, [kept, Integer(1)])
            | (Multiply, [Integer(1), kept])
            | (Multiply, [_, kept @ Integer(0)] | [kept @ Integer(0), _])
            | (If, [Integer(0), _, kept] | [Integer(_), kept, _]) => return kept.clone(),
            (Remainder, [_, Integer(1)]) => return Integer(0),
            (Remainder, [Self::Operation(Multiply, factors), divisor])
                if factors.contains(divisor) =>
            {
                return Integer(0);
            }
            (Floor | Ceil | Round | Whole, [kept]) if !kept.is_real() => return kept.clone(),
            (Float, [kept]) if kept.is_real() => return kept.clone(),
            // This spares a C program the maths library.
            (Floor | Ceil, [logarithm]) if let Some(number) = logarithm.operand_of_log2() => {
                let is_up = i64::from(operator == Ceil);
                return Self::apply(FloorLog2, [number * Integer(1 + is_up) - Integer(is_up)]);
            }
            _ => {}
        }
        let term = Self::Operation(operator, operands.into());
        term.eval(&|_| None).and_then(|value| Self::of(&value)).unwrap_or(term)
    }

    /// The integer of which this term is the base-2 logarithm.
    fn operand_of_log2(&self) -> Option<Self> {
        let Self::Operation(Operator::Log2, real) = self else { return None };
        let Self::Operation(Operator::Float, number) = &real[0] else { return None };
        Some(number[0].clone())
    }

    /// Applies an operator to this term and another.
    pub fn with(self, operator: Operator, other: impl Into<Self>) -> Self {
        Self::apply(operator, [self, other.into()])
    }

    /// The term as a real number.
    pub fn real(self) -> Self {
        Self::apply(Operator::Float, [self])
    }

    /// The term as an integer. Its evaluation fails if it is not whole.
    pub fn whole(self) -> Self {
        Self::apply(Operator::Whole, [self])
    }

    /// The term as a condition, which is 1 where the term is not 0.
    pub fn truth(self) -> Self {
        if self.is_truth() { self } else { self.with(Operator::NotEqual, 0_i64) }
    }

    fn is_truth(&self) -> bool {
        use Operator::*;
        match self {
            Self::Integer(0 | 1) | Self::Operation(Equal | NotEqual | Less | AtMost, _) => true,
            Self::Operation(If, operands) => operands[1..].iter().all(Self::is_truth),
            _ => false,
        }
    }

    /// The condition that holds where this one does not.
    pub fn negated(self) -> Self {
        use Operator::*;
        let Self::Operation(operator @ (Equal | NotEqual | Less | AtMost), sides) = &self else {
            return self.with(Equal, 0_i64);
        };
        let [left, right] = [0, 1].map(|side| sides[side].clone());
        match operator {
            Equal => left.with(NotEqual, right),
            NotEqual => left.with(Equal, right),
            Less => right.with(AtMost, left),
            _ => right.with(Less, left),
        }
    }

    /// Whether the term gives a real number, and not an integer.
    pub fn is_real(&self) -> bool {
        use Operator::*;
        match self {
            Self::Integer(_) | Self::Variable(_) => false,
            Self::Real(_) => true,
            Self::Operation(operator, operands) => match operator {
                Float | Divide | Sqrt | Log2 | Log | Exp | Sin | Cos => true,
                Add | Subtract | Multiply | Power | If | Min | Max => {
                    operands.last().is_some_and(Self::is_real)
                }
                _ => false,
            },
        }
    }

    /// Whether the term has this variable.
    pub fn mentions(&self, name: &str) -> bool {
        match self {
            Self::Variable(variable) => **variable == *name,
            Self::Operation(_, operands) => operands.iter().any(|operand| operand.mentions(name)),
            _ => false,
        }
    }

    /// Returns `None` if a variable has no value, or an operator no result.
    pub fn eval(&self, lookup: &dyn Fn(&str) -> Option<Value>) -> Option<Value> {
        match self {
            Self::Integer(number) => Some(Value::Int(*number)),
            Self::Real(number) => Some(Value::Float(*number)),
            Self::Variable(name) => lookup(name),
            Self::Operation(operator, operands) if operands.len() != operator.operands() => None,
            Self::Operation(Operator::If, operands) => {
                operands[if operands[0].eval(lookup)?.is_true() { 1 } else { 2 }].eval(lookup)
            }
            Self::Operation(operator, operands) => {
                let values = operands.iter().map(|operand| operand.eval(lookup));
                operator.apply(&values.collect::<Option<Vec<_>>>()?)
            }
        }
    }

    /// Writes the term, in brackets unless it binds at least this tightly.
    fn write(&self, f: &mut fmt::Formatter<'_>, least: u8) -> fmt::Result {
        let (operator, operands) = match self {
            Self::Integer(number) => return write!(f, "{number}"),
            Self::Real(number) => return write!(f, "{number:?}"),
            Self::Variable(name) => return f.write_str(name),
            Self::Operation(operator, operands) => (operator, &operands[..]),
        };
        match (operator, operands, operator.infix()) {
            (Operator::Float | Operator::Whole, [number], _) => number.write(f, least),
            (_, [left, right], Some((symbol, binding))) if binding >= least => {
                left.write(f, binding.max(2))?;
                write!(f, " {symbol} ")?;
                right.write(f, binding + 1)
            }
            (Operator::If, [condition, yes, no], _) if least == 0 => match (yes, no) {
                (_, Self::Integer(0)) => write!(f, "({condition} and {yes})"),
                (Self::Integer(1), _) => write!(f, "({condition} or {no})"),
                _ => write!(f, "({yes} if {condition} else {no})"),
            },
            (Operator::If, [_, _, _], _) => self.write(f, 0),
            (_, [_, _], Some(_)) => write!(f, "({self})"),
            _ => {
                let name =
                    if *operator == Operator::CeilDivide { "cdiv".into() } else { operator.name() };
                write!(
                    f,
                    "{name}({})",
                    Vec::from_iter(operands.iter().map(Self::to_string)).join(", ")
                )
            }
        }
    }
}

impl fmt::Display for Term {
    /// Writes the term as an expression, for messages.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}

impl From<i64> for Term {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<usize> for Term {
    /// A size beyond 63 bits fits no device, so it may as well be the largest integer.
    fn from(size: usize) -> Self {
        Self::Integer(size.try_into().unwrap_or(i64::MAX))
    }
}

impl From<f64> for Term {
    fn from(number: f64) -> Self {
        Self::Real(number)
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $operator:ident),*) => {$(
        impl<T: Into<Term>> $trait<T> for Term {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(Operator::$operator, other)
            }
        }
    )*};
}
arithmetic!(Add add Add, Sub sub Subtract, Mul mul Multiply, Rem rem Remainder);

//! The operators of a [`Term`](super::Term), and what each computes.

use serde::{Deserialize, Serialize};

use crate::expr::{Binary, Comparison, Function};
use crate::value::Value;

/// An operator on numbers. A comparison gives 1 or 0. All else is as in Python, except that an
/// integer has 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "those without a comment are Python's own")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    /// Divides integers, and rounds up.
    CeilDivide,
    Remainder,
    Power,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    AtMost,
    /// Takes a condition, the value if that holds, and the value otherwise.
    If,
    Min,
    Max,
    Float,
    Floor,
    Ceil,
    Round,
    /// A real number as an integer. It fails unless the number is whole.
    Whole,
    /// The base-2 logarithm of a positive integer, rounded down.
    FloorLog2,
    Gcd,
    /// The largest divisor of the first integer that is at most the second.
    LargestDivisor,
    Sqrt,
    Log2,
    Log,
    Exp,
    Sin,
    Cos,
}

impl Operator {
    /// The operator's name in JSON.
    pub fn name(self) -> String {
        let mut name = String::new();
        for letter in format!("{self:?}").chars() {
            name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
            name.push(letter.to_ascii_lowercase());
        }
        name
    }

    pub(super) fn operands(self) -> usize {
        use Operator::*;
        match self {
            If => 3,
            Float | Floor | Ceil | Round | Whole | FloorLog2 | Sqrt | Log2 | Log | Exp | Sin
            | Cos => 1,
            _ => 2,
        }
    }

    /// The symbol that stands between the operands, and how tightly it binds.
    pub(super) fn infix(self) -> Option<(&'static str, u8)> {
        Some(match self {
            Self::Equal => ("==", 1),
            Self::NotEqual => ("!=", 1),
            Self::Less => ("<", 1),
            Self::AtMost => ("<=", 1),
            Self::BitOr => ("|", 2),
            Self::BitXor => ("^", 3),
            Self::BitAnd => ("&", 4),
            Self::ShiftLeft => ("<<", 5),
            Self::ShiftRight => (">>", 5),
            Self::Add => ("+", 6),
            Self::Subtract => ("-", 6),
            Self::Multiply => ("*", 7),
            Self::Divide => ("/", 7),
            Self::FloorDivide => ("//", 7),
            Self::Remainder => ("%", 7),
            Self::Power => ("**", 8),
            _ => return None,
        })
    }

    /// Returns `None` where the operator has no result, as for a division by zero.
    pub(super) fn apply(self, operands: &[Value]) -> Option<Value> {
        let call = |name: &str| Function::named(name).ok()?.call(operands).ok();
        match (self, operands) {
            (Self::If, [condition, yes, no]) => {
                Some(if condition.is_true() { yes } else { no }.clone())
            }
            (Self::Power, [Value::Int(_), Value::Int(..0)]) => None,
            (Self::Power, [base, exponent]) => Binary::Power.apply(base, exponent).ok(),
            (Self::CeilDivide, _) => call("cdiv"),
            (Self::Whole, [number]) => number.as_i64().map(Value::Int),
            (Self::FloorLog2, [number]) => {
                Some(Value::Int(number.integer()?.checked_ilog2()?.into()))
            }
            (Self::LargestDivisor, [Value::Int(number), Value::Int(most)]) => {
                (1..=*most).rfind(|divisor| number % divisor == 0).map(Value::Int)
            }
            (_, [left, right]) if let Some((symbol, _)) = self.infix() => {
                match Comparison::from_symbol(symbol) {
                    Some(comparison) => {
                        Some(Value::Int(comparison.holds(left, right).ok()?.into()))
                    }
                    None => Binary::from_symbol(symbol)?.0.apply(left, right).ok(),
                }
            }
            _ => call(&self.name()),
        }
    }
}

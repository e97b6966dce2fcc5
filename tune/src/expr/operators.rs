//! Python's operators on values.

use std::cmp::Ordering;

use super::size::check_size;
use crate::error::{Error, Result};
use crate::value::Value;

#[derive(Clone, Copy)]
pub(crate) enum Unary {
    Minus,
    Plus,
    Invert,
    Not,
}

impl Unary {
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        match symbol {
            "-" => Some(Self::Minus),
            "+" => Some(Self::Plus),
            "~" => Some(Self::Invert),
            _ => None,
        }
    }

    pub fn apply(self, value: &Value) -> Result<Value> {
        match (self, value.integer(), value) {
            (Self::Not, ..) => Ok(Value::Bool(!value.is_true())),
            (Self::Minus, Some(n), _) => fitting(n.checked_neg()),
            (Self::Plus, Some(n), _) => Ok(Value::Int(n)),
            (Self::Invert, Some(n), _) => Ok(Value::Int(!n)),
            (Self::Minus, _, Value::Float(x)) => Ok(Value::Float(-x)),
            (Self::Plus, _, Value::Float(x)) => Ok(Value::Float(*x)),
            _ => Err(Error::new(format!("this operator does not apply to {}", value.type_name()))),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binary {
    BitOr,
    BitXor,
    BitAnd,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
}

/// The operators that group to the left, with their precedence. `**` groups to the right.
const BINARY: [(&str, Binary, u8); 11] = [
    ("|", Binary::BitOr, 1),
    ("^", Binary::BitXor, 2),
    ("&", Binary::BitAnd, 3),
    ("<<", Binary::ShiftLeft, 4),
    (">>", Binary::ShiftRight, 4),
    ("+", Binary::Add, 5),
    ("-", Binary::Subtract, 5),
    ("*", Binary::Multiply, 6),
    ("/", Binary::Divide, 6),
    ("//", Binary::FloorDivide, 6),
    ("%", Binary::Remainder, 6),
];

impl Binary {
    pub fn from_symbol(symbol: &str) -> Option<(Self, u8)> {
        BINARY.iter().find(|row| row.0 == symbol).map(|row| (row.1, row.2))
    }

    #[inline]
    pub fn apply(self, left: &Value, right: &Value) -> Result<Value> {
        match (left, right) {
            (Value::Int(a), Value::Int(b)) => self.on_integers(*a, *b),
            _ => self.on_mixed(left, right),
        }
    }

    fn on_mixed(self, left: &Value, right: &Value) -> Result<Value> {
        let bitwise = matches!(self, Self::BitOr | Self::BitXor | Self::BitAnd);
        if let (Some(a), Some(b)) = (left.integer(), right.integer()) {
            let result = self.on_integers(a, b)?;
            let logical = bitwise && matches!((left, right), (Value::Bool(_), Value::Bool(_)));
            return Ok(if logical { Value::Bool(result.is_true()) } else { result });
        }
        let result = match (left.as_f64(), right.as_f64()) {
            (Some(a), Some(b)) => self.on_floats(a, b)?.map(Value::Float),
            _ => self.on_sequences(left, right)?,
        };
        result.ok_or_else(|| {
            let symbol = BINARY.iter().find(|row| row.1 == self).map_or("**", |row| row.0);
            let (left, right) = (left.type_name(), right.type_name());
            Error::new(format!("`{symbol}` does not apply to {left} and {right}"))
        })
    }

    #[inline(always)]
    pub fn on_integers(self, a: i64, b: i64) -> Result<Value> {
        fitting(match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide | Self::FloorDivide | Self::Remainder if b == 0 => return Err(by_zero()),
            Self::Divide => return Ok(Value::Float(a as f64 / b as f64)),
            Self::FloorDivide => a.checked_div(b).map(|q| q - i64::from(a % b != 0 && (a ^ b) < 0)),
            Self::Remainder => match a.wrapping_rem(b) {
                rest if rest != 0 && (rest ^ b) < 0 => Some(rest + b),
                rest => Some(rest),
            },
            Self::Power if b < 0 => return power(a as f64, b as f64).map(Value::Float),
            // Any exponent past 63 overflows, except with 0, 1 and -1, where only its parity counts.
            Self::Power => a.checked_pow(b.min(64 + b % 2) as u32),
            Self::BitOr => Some(a | b),
            Self::BitXor => Some(a ^ b),
            Self::BitAnd => Some(a & b),
            Self::ShiftLeft | Self::ShiftRight if b < 0 => {
                return Err(Error::new("cannot shift by a negative count"));
            }
            Self::ShiftLeft => i64::try_from(i128::from(a) << b.min(64)).ok(),
            Self::ShiftRight => Some(a >> b.min(63)),
        })
    }

    fn on_floats(self, a: f64, b: f64) -> Result<Option<f64>> {
        let remainder = || match a % b {
            0.0 => 0f64.copysign(b),
            rest if (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        };
        let result = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide | Self::FloorDivide | Self::Remainder if b == 0.0 => return Err(by_zero()),
            Self::Divide => a / b,
            // `floor(a / b)` would give 10 for `1 // 0.1`, where Python gives 9.
            Self::FloorDivide => ((a - remainder()) / b).round().abs().copysign(a / b),
            Self::Remainder => remainder(),
            Self::Power => power(a, b)?,
            _ => return Ok(None),
        };
        finite(result).map(Some)
    }

    fn on_sequences(self, left: &Value, right: &Value) -> Result<Option<Value>> {
        if self == Self::Add {
            check_size(left.weight() + right.weight())?;
            return Ok(match (left, right) {
                (Value::Str(a), Value::Str(b)) => Some(format!("{a}{b}").as_str().into()),
                (Value::List(a), Value::List(b)) => Some([&a[..], &b[..]].concat().into()),
                _ => None,
            });
        }
        let (sequence, times) = match (self, left.integer(), right.integer()) {
            (Self::Multiply, _, Some(times)) => (left, times.max(0) as usize),
            (Self::Multiply, Some(times), _) => (right, times.max(0) as usize),
            _ => return Ok(None),
        };
        check_size(sequence.weight().saturating_mul(times))?;
        Ok(match sequence {
            Value::Str(text) => Some(text.repeat(times).as_str().into()),
            Value::List(items) => {
                Some(Value::List(items.iter().cycle().take(items.len() * times).cloned().collect()))
            }
            _ => None,
        })
    }
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    if base == 0.0 && exponent < 0.0 { Err(by_zero()) } else { finite(base.powf(exponent)) }
}

fn by_zero() -> Error {
    Error::new("division by zero")
}

pub(super) fn fitting(result: Option<i64>) -> Result<Value> {
    result.map(Value::Int).ok_or_else(|| Error::new("the result does not fit a 64-bit integer"))
}

pub(super) fn finite(x: f64) -> Result<f64> {
    if x.is_finite() { Ok(x) } else { Err(Error::new("the result is not a finite real number")) }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    NotIn,
}

impl Comparison {
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        Some(match symbol {
            "==" => Self::Equal,
            "!=" => Self::NotEqual,
            "<" => Self::Less,
            "<=" => Self::AtMost,
            ">" => Self::Greater,
            ">=" => Self::AtLeast,
            "in" => Self::In,
            "not" => Self::NotIn,
            _ => return None,
        })
    }

    /// Compares two integers. Returns `None` for a comparison that does not apply to integers.
    #[inline(always)]
    pub fn on_integers(self, a: i64, b: i64) -> Option<bool> {
        Some(match self {
            Self::Equal => a == b,
            Self::NotEqual => a != b,
            Self::Less => a < b,
            Self::AtMost => a <= b,
            Self::Greater => a > b,
            Self::AtLeast => a >= b,
            Self::In | Self::NotIn => return None,
        })
    }

    #[inline]
    pub fn holds(self, left: &Value, right: &Value) -> Result<bool> {
        Ok(match self {
            Self::Equal => equal(left, right),
            Self::NotEqual => !equal(left, right),
            Self::Less => order(left, right)?.is_some_and(Ordering::is_lt),
            Self::AtMost => order(left, right)?.is_some_and(Ordering::is_le),
            Self::Greater => order(left, right)?.is_some_and(Ordering::is_gt),
            Self::AtLeast => order(left, right)?.is_some_and(Ordering::is_ge),
            Self::In => contains(right, left)?,
            Self::NotIn => !contains(right, left)?,
        })
    }
}

fn contains(whole: &Value, part: &Value) -> Result<bool> {
    match (whole, part) {
        (Value::List(items), _) => Ok(items.iter().any(|item| equal(item, part))),
        (Value::Str(text), Value::Str(part)) => Ok(text.contains(&**part)),
        _ => Err(Error::new(format!(
            "cannot look for {} in {}",
            part.type_name(),
            whole.type_name()
        ))),
    }
}

/// Python's `==`.
pub(crate) fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Int(a), Value::Int(b)) => a == b,
        (Value::Str(a), Value::Str(b)) => a == b,
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| equal(a, b))
        }
        _ => order_numbers(left, right) == Some(Ordering::Equal),
    }
}

/// Orders two values as Python does. Returns `None` if a number is NaN.
pub(super) fn order(left: &Value, right: &Value) -> Result<Option<Ordering>> {
    match (left, right) {
        (Value::Int(a), Value::Int(b)) => Ok(Some(a.cmp(b))),
        (Value::Str(a), Value::Str(b)) => Ok(Some(a.cmp(b))),
        (Value::List(a), Value::List(b)) => {
            match a.iter().zip(b.iter()).find(|(a, b)| !equal(a, b)) {
                Some((a, b)) => order(a, b),
                None => Ok(Some(a.len().cmp(&b.len()))),
            }
        }
        _ if left.as_f64().is_some() && right.as_f64().is_some() => Ok(order_numbers(left, right)),
        _ => {
            Err(Error::new(format!("cannot order {} and {}", left.type_name(), right.type_name())))
        }
    }
}

fn order_numbers(left: &Value, right: &Value) -> Option<Ordering> {
    match (left.as_i64(), right.as_i64()) {
        // Integers are compared exactly, since they can have more digits than a float holds.
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

//! The values of parameters and expressions.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

/// A Python value. It displays as Python's `str` does. `==` tells types apart, as a compiler that
/// is handed `1`, `1.0` and `True` would; the `==` inside an expression is Python's.
#[derive(Clone, Debug, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum Value {
    /// `True` or `False`.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A real number.
    Float(f64),
    /// Text.
    Str(Arc<str>),
    /// A list, a tuple or a range.
    List(Arc<[Value]>),
}

impl Value {
    /// The value of a number or a boolean.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Float(x) => Some(x),
            _ => self.integer().map(|n| n as f64),
        }
    }

    /// The value of an integer, a whole float or a boolean.
    pub fn as_i64(&self) -> Option<i64> {
        const LIMIT: f64 = -(i64::MIN as f64);
        match *self {
            Self::Float(x) if x.fract() == 0.0 && (-LIMIT..LIMIT).contains(&x) => Some(x as i64),
            _ => self.integer(),
        }
    }

    /// Whether Python takes the value for true: all values are, except zero, `False` and empty
    /// ones.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Bool(b) => *b,
            Self::Int(n) => *n != 0,
            Self::Float(x) => *x != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
        }
    }

    /// Python's `repr`: text that evaluates to this value.
    pub fn repr(&self) -> String {
        let Self::Str(text) = self else { return self.to_string() };
        let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
        let mut out = String::from(quote);
        for c in text.chars() {
            match c {
                '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
                _ if c == quote => out.extend(['\\', c]),
                _ => out.push(c),
            }
        }
        out.push(quote);
        out
    }

    /// The value, if Python takes it for an `int`. A float is not one, even if it is whole.
    pub(crate) fn integer(&self) -> Option<i64> {
        match *self {
            Self::Bool(b) => Some(b.into()),
            Self::Int(n) => Some(n),
            _ => None,
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Str(_) => "a string",
            Self::List(_) => "a list",
        }
    }

    /// The work of comparing or printing the value: its elements and bytes, at every depth.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Str(text) => text.len().max(1),
            Self::List(items) => items.iter().map(Self::weight_as_item).sum::<usize>().max(1),
            _ => 1,
        }
    }

    /// The value's weight as an element of a list, where a nested list counts as an element too.
    fn weight_as_item(&self) -> usize {
        self.weight() + usize::from(matches!(self, Self::List(_)))
    }

    /// How deeply lists are nested in the value.
    pub(crate) fn depth(&self) -> usize {
        match self {
            Self::List(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// Appends bytes that identify the value, for use as a key in a hash table.
    pub(crate) fn encode(&self, key: &mut Vec<u8>) {
        let (tag, word) = match self {
            Self::Bool(b) => (0, u64::from(*b)),
            Self::Int(n) => (1, *n as u64),
            Self::Float(x) => (2, x.to_bits()),
            Self::Str(text) => (3, text.len() as u64),
            Self::List(items) => (4, items.len() as u64),
        };
        key.push(tag);
        key.extend(word.to_le_bytes());
        match self {
            Self::Str(text) => key.extend(text.as_bytes()),
            Self::List(items) => items.iter().for_each(|item| item.encode(key)),
            _ => {}
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    /// An integer of 2^63 or more becomes its digits, which keeps it exact as a define or an
    /// argument.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a number, a boolean, a string or a list of them")]
        enum Written {
            Bool(bool),
            Int(i64),
            Wide(u64),
            Float(f64),
            Str(Arc<str>),
            List(Arc<[Value]>),
        }
        Ok(match Written::deserialize(deserializer)? {
            Written::Bool(truth) => Self::Bool(truth),
            Written::Int(number) => Self::Int(number),
            Written::Wide(number) => Self::Str(number.to_string().into()),
            Written::Float(number) => Self::Float(number),
            Written::Str(text) => Self::Str(text),
            Written::List(items) => Self::List(items),
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(b) => f.pad(if *b { "True" } else { "False" }),
            Self::Int(n) => n.fmt(f),
            Self::Float(x) if x.is_nan() => f.pad("nan"),
            Self::Float(x) => {
                // Rust turns to exponents where Python does, but spells them without sign or padding.
                let text = format!("{x:?}");
                match text
                    .split_once('e')
                    .and_then(|(digits, e)| Some((digits, e.parse::<i32>().ok()?)))
                {
                    Some((digits, exponent)) => f.pad(&format!("{digits}e{exponent:+03}")),
                    None => f.pad(&text),
                }
            }
            Self::Str(text) => f.pad(text),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::repr).collect();
                f.pad(&format!("[{}]", items.join(", ")))
            }
        }
    }
}

impl From<bool> for Value {
    fn from(b: bool) -> Self {
        Self::Bool(b)
    }
}

impl From<i64> for Value {
    fn from(n: i64) -> Self {
        Self::Int(n)
    }
}

impl From<f64> for Value {
    fn from(x: f64) -> Self {
        Self::Float(x)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Str(text.into())
    }
}

impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Self {
        Self::List(items.into())
    }
}

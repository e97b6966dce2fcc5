//! Evaluates the expression of an `#if`, as far as that is possible without the driver.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::lex::{Token, regex};

static PLAIN_INTEGER: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?:[0-9]+|0[xX][0-9a-fA-F]+)(?:[uU]?[lL]?|[lL][uU])$"));
const MOST_NESTING: usize = 100;
/// The binary operators, from the loosest to the tightest.
const PRECEDENCE: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// What a condition can ask the preprocessor. An answer of `None` means that only the driver knows.
pub(super) trait Questions {
    fn is_defined(&mut self, name: &str) -> Option<bool>;

    /// Whether the file exists that these tokens name.
    fn has_include(&mut self, name: &[Token]) -> Option<bool>;
}

/// The truth of an expression whose macros are expanded, and whether compilers may differ on it. The
/// truth is `None` if it depends on something that only the driver knows, or if the expression is
/// not valid.
///
/// OpenCL's preprocessor computes with 128 bits and CUDA's with 64. They agree as long as no value
/// overflows, and none is both negative and unsigned.
pub(super) fn evaluate(tokens: &[Token], questions: &mut dyn Questions) -> (Option<bool>, bool) {
    let mut parser = Parser { tokens, questions, depth: 0, is_invalid: false, is_disputed: false };
    let value = parser.conditional();
    let is_valid = parser.tokens.is_empty() && !parser.is_invalid;
    (value.filter(|_| is_valid).map(Number::is_true), parser.is_disputed)
}

/// An integer of 64 bits.
#[derive(Clone, Copy)]
struct Number {
    bits: i64,
    is_unsigned: bool,
}

impl Number {
    fn is_true(self) -> bool {
        self.bits != 0
    }
}

impl From<bool> for Number {
    fn from(truth: bool) -> Self {
        Self { bits: truth.into(), is_unsigned: false }
    }
}

struct Parser<'a> {
    tokens: &'a [Token],
    questions: &'a mut dyn Questions,
    depth: usize,
    is_invalid: bool,
    is_disputed: bool,
}

impl<'a> Parser<'a> {
    fn take(&mut self, text: &str) -> bool {
        let is_next = self.tokens.first().is_some_and(|token| token.is(text));
        self.tokens = &self.tokens[usize::from(is_next)..];
        is_next
    }

    fn next(&mut self) -> Option<&'a Token> {
        let token = self.tokens.split_off_first();
        self.is_invalid |= token.is_none();
        token
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Option<Number>) -> Option<Number> {
        if self.depth == MOST_NESTING {
            (self.tokens, self.is_invalid) = (&[], true);
            return None;
        }
        self.depth += 1;
        let value = parse(self);
        self.depth -= 1;
        value
    }

    /// Takes note of a value that has wrapped around.
    fn checked(&mut self, value: Option<Number>) -> Option<Number> {
        self.is_disputed |= value.is_some_and(|number| number.is_unsigned && number.bits < 0);
        value
    }

    fn conditional(&mut self) -> Option<Number> {
        let condition = self.binary(0);
        if !self.take("?") {
            return condition;
        }
        let then = self.nested(Self::conditional);
        self.is_invalid |= !self.take(":");
        let otherwise = self.nested(Self::conditional);
        let (then, otherwise) = (then?, otherwise?);
        let chosen = if condition?.is_true() { then } else { otherwise };
        self.checked(Some(Number {
            is_unsigned: then.is_unsigned || otherwise.is_unsigned,
            ..chosen
        }))
    }

    fn binary(&mut self, level: usize) -> Option<Number> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1);
        while let Some(operator) = operators.iter().find(|operator| self.take(operator)) {
            let right = self.binary(level + 1);
            left = self.apply(operator, left, right);
        }
        left
    }

    fn apply(
        &mut self,
        operator: &str,
        left: Option<Number>,
        right: Option<Number>,
    ) -> Option<Number> {
        if let "&&" | "||" = operator {
            // One known operand may decide these, whatever the other is.
            let deciding = operator == "||";
            let decides = [left, right].iter().flatten().any(|number| number.is_true() == deciding);
            return if decides {
                Some(deciding.into())
            } else {
                left.and(right).map(|_| (!deciding).into())
            };
        }
        let divides = matches!(operator, "/" | "%");
        let is_shift = matches!(operator, "<<" | ">>");
        let (Some(left), Some(right)) = (left, right) else {
            self.is_disputed |=
                is_shift || (divides && right.is_none_or(|number| !number.is_true()));
            return None;
        };
        let is_unsigned = left.is_unsigned || (right.is_unsigned && !is_shift);
        let widen = |number: Number| match is_unsigned {
            true => i128::from(number.bits as u64),
            false => i128::from(number.bits),
        };
        let (a, b) = (widen(left), widen(right));
        let value = compute(operator, a, b);
        self.is_disputed |= value.is_none_or(|value| i64::try_from(value).is_err())
            || ((is_unsigned || is_shift) && left.bits.min(right.bits) < 0);
        let is_truth = matches!(operator, "==" | "!=" | "<" | ">" | "<=" | ">=");
        self.checked(Some(Number { bits: value? as i64, is_unsigned: is_unsigned && !is_truth }))
    }

    fn unary(&mut self) -> Option<Number> {
        let token = self.next()?;
        match &*token.text {
            "!" => self.nested(Self::unary).map(|number| (!number.is_true()).into()),
            "+" => self.nested(Self::unary),
            "-" => {
                let value = self.nested(Self::unary);
                self.apply("-", Some(false.into()), value)
            }
            "~" => {
                let value = self.nested(Self::unary);
                self.checked(value.map(|number| Number { bits: !number.bits, ..number }))
            }
            "(" => {
                let value = self.nested(Self::conditional);
                self.is_invalid |= !self.take(")");
                value
            }
            "defined" => {
                let is_enclosed = self.take("(");
                let name = self.next()?;
                self.is_invalid |= !name.is_identifier() || (is_enclosed && !self.take(")"));
                self.questions.is_defined(&name.text).map(Number::from)
            }
            "__has_include" | "__has_include_next" => {
                let name = self.parenthesized()?;
                self.questions.has_include(name).map(Number::from)
            }
            // A name that is still there after the expansion counts as 0, unless the driver may
            // define it.
            name if token.is_identifier() => {
                let is_call = self.parenthesized().is_some();
                let is_undefined = self.questions.is_defined(name) == Some(false);
                self.is_invalid |= is_undefined && is_call;
                is_undefined.then(|| false.into())
            }
            literal => {
                let value = number(literal);
                self.is_invalid |= value.is_none();
                self.is_disputed |= value.is_some() && !PLAIN_INTEGER.is_match(literal.as_bytes());
                self.checked(value)
            }
        }
    }

    /// If a parenthesis opens next, reads past the one that closes it and returns what is between.
    fn parenthesized(&mut self) -> Option<&'a [Token]> {
        let mut depth = 0;
        let end = self.tokens.iter().position(|token| {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            depth <= 0
        });
        let end = end.filter(|&end| end > 0)?;
        let inside = &self.tokens[1..end];
        self.tokens = &self.tokens[end + 1..];
        Some(inside)
    }
}

fn number(literal: &str) -> Option<Number> {
    if let [b'\'', character, b'\''] = literal.as_bytes() {
        return Some(Number { bits: (*character).into(), is_unsigned: false });
    }
    let literal = literal.to_ascii_lowercase();
    let digits = literal.trim_end_matches(['u', 'l']);
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x', ..] => (16, &digits[2..]),
        [b'0', b'b', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, digits),
        _ => (10, digits),
    };
    let bits = u64::from_str_radix(digits, radix).ok()? as i64;
    Some(Number { bits, is_unsigned: bits < 0 || literal.contains('u') })
}

fn compute(operator: &str, a: i128, b: i128) -> Option<i128> {
    let shift = || (0..64).contains(&b).then_some(b);
    Some(match operator {
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "<<" => a << shift()?,
        ">>" => a >> shift()?,
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        _ => a.checked_rem(b)?,
    })
}

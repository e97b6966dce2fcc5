//! Evaluates the expression of an `#if`, as far as that is possible without the driver.

use super::lex::Token;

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

/// The truth of an expression whose macros are expanded. It is `None` if it depends on something
/// that only the driver knows, or if the expression is not valid.
pub(super) fn evaluate(tokens: &[Token], questions: &mut dyn Questions) -> Option<bool> {
    let mut parser =
        Parser { tokens, questions, depth: 0, is_invalid: false, divides_by_zero: false };
    let value = parser.conditional();
    let is_valid = parser.tokens.is_empty() && !parser.is_invalid && !parser.divides_by_zero;
    value.filter(|_| is_valid).map(Number::is_true)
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
    divides_by_zero: bool,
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

    /// Reads an operand, which may divide by zero if the compiler skips its evaluation.
    fn unless_skipped(
        &mut self,
        is_skipped: bool,
        parse: impl FnOnce(&mut Self) -> Option<Number>,
    ) -> Option<Number> {
        let (before, value) = (self.divides_by_zero, parse(self));
        self.divides_by_zero &= before || !is_skipped;
        value
    }

    fn conditional(&mut self) -> Option<Number> {
        let condition = self.binary(0);
        if !self.take("?") {
            return condition;
        }
        let truth = condition.map(Number::is_true);
        let then = self.unless_skipped(truth == Some(false), |own| own.nested(Self::conditional));
        self.is_invalid |= !self.take(":");
        let otherwise =
            self.unless_skipped(truth == Some(true), |own| own.nested(Self::conditional));
        let is_unsigned = [then, otherwise].iter().flatten().any(|number| number.is_unsigned);
        let chosen = if condition?.is_true() { then } else { otherwise };
        Some(Number { is_unsigned, ..chosen? })
    }

    fn binary(&mut self, level: usize) -> Option<Number> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1);
        while let Some(operator) = operators.iter().find(|operator| self.take(operator)) {
            let truth = left.map(Number::is_true);
            let is_skipped = matches!((*operator, truth), ("&&", Some(false)) | ("||", Some(true)));
            let right = self.unless_skipped(is_skipped, |own| own.binary(level + 1));
            self.divides_by_zero |=
                matches!(*operator, "/" | "%") && right.is_some_and(|number| !number.is_true());
            left = apply(operator, left, right);
        }
        left
    }

    fn unary(&mut self) -> Option<Number> {
        let token = self.next()?;
        match &*token.text {
            "!" => self.nested(Self::unary).map(|number| (!number.is_true()).into()),
            "+" => self.nested(Self::unary),
            "-" => apply("-", Some(false.into()), self.nested(Self::unary)),
            "~" => self.nested(Self::unary).map(|number| Number { bits: !number.bits, ..number }),
            "(" => {
                let value = self.nested(Self::conditional);
                self.is_invalid |= !self.take(")");
                value
            }
            "defined" => {
                let name = self.parenthesized().map_or_else(|| self.next(), <[_]>::first)?;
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
                value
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

fn apply(operator: &str, left: Option<Number>, right: Option<Number>) -> Option<Number> {
    if let "&&" | "||" = operator {
        // One known operand may decide these, whatever the other is.
        let deciding = operator == "||";
        let decides = [left, right].iter().flatten().any(|number| number.is_true() == deciding);
        return if decides {
            Some(deciding.into())
        } else {
            left.and(right.map(|_| (!deciding).into()))
        };
    }
    let (left, right) = (left?, right?);
    let is_unsigned = left.is_unsigned || (right.is_unsigned && !matches!(operator, "<<" | ">>"));
    let widen = |number: Number| match is_unsigned {
        true => i128::from(number.bits as u64),
        false => i128::from(number.bits),
    };
    let (a, b) = (widen(left), widen(right));
    let shift = || (0..64).contains(&b).then_some(b);
    let value = match operator {
        "==" => return Some((a == b).into()),
        "!=" => return Some((a != b).into()),
        "<" => return Some((a < b).into()),
        ">" => return Some((a > b).into()),
        "<=" => return Some((a <= b).into()),
        ">=" => return Some((a >= b).into()),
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
    };
    Some(Number { bits: value as i64, is_unsigned })
}

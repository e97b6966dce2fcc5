//! Writes a term as a C expression. The functions of `arithmetic.h.in` compute what Python would, and
//! set `bad` where there is no result.

use graphrun_tune::{Operator, Term};

pub struct Formulas<'a> {
    pub prefix: &'a str,
    /// Each variable's name, and the C expression that holds it.
    pub variables: Vec<(String, String)>,
}

impl Formulas<'_> {
    pub fn text(&self, term: &Term) -> String {
        use Operator::*;
        let (operator, operands) = match term {
            Term::Integer(i64::MIN) => return "INT64_MIN".into(),
            Term::Integer(number @ ..0) => return format!("(-INT64_C({}))", -number),
            Term::Integer(number) => return format!("INT64_C({number})"),
            Term::Real(number) => return format!("({number:e})"),
            Term::Variable(name) => {
                let known = self.variables.iter().rfind(|(known, _)| **known == **name);
                return known.map_or("(bad = 1)".into(), |(_, text)| text.clone());
            }
            Term::Operation(operator, operands) => (*operator, operands),
        };
        let (prefix, texts) =
            (self.prefix, Vec::from_iter(operands.iter().map(|operand| self.text(operand))));
        let infix = |symbol: &str| format!("({})", texts.join(symbol));
        // Compilers warn about a truth that is used as a number.
        let compared = |symbol: &str| format!("{prefix}_number{}", infix(symbol));
        let finite = |text: String| format!("{prefix}_finite({text}, &bad)");
        match (operator, term.is_real()) {
            (If, _) if let [condition, yes, no] = &texts[..] => {
                format!("({condition} != 0 ? {yes} : {no})")
            }
            (Equal, _) => compared(" == "),
            (NotEqual, _) => compared(" != "),
            (Less, _) => compared(" < "),
            (AtMost, _) => compared(" <= "),
            (BitAnd, _) => infix(" & "),
            (BitOr, _) => infix(" | "),
            (BitXor, _) => infix(" ^ "),
            (Float, _) => finite(format!("(double){}", infix(""))),
            (Add, true) => finite(infix(" + ")),
            (Subtract, true) => finite(infix(" - ")),
            (Multiply, true) => finite(infix(" * ")),
            (Power, true) => finite(format!("pow{}", infix(", "))),
            (Sqrt | Log2 | Log | Exp | Sin | Cos, _) => {
                finite(format!("{}{}", operator.name(), infix(", ")))
            }
            (Min | Max, true) => format!("{prefix}_real_{}{}", operator.name(), infix(", ")),
            (Min | Max, false) => format!("{prefix}_{}{}", operator.name(), infix(", ")),
            _ => format!("{prefix}_{}({}, &bad)", operator.name(), texts.join(", ")),
        }
    }
}

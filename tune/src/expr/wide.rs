//! Evaluates integer arithmetic in 128 bits. A [`Value`] has 64 signed bits, which is too few for
//! the upper half of an unsigned argument, as in `2 ** 64 - 1`.

use super::operators::{Binary, Unary};
use super::tree::{Kind, Node};
use crate::value::Value;

/// The node's value, if it is an integer. `narrow` evaluates a node in the ordinary way.
pub(super) fn integer(node: &Node, narrow: &dyn Fn(&Node) -> Option<Value>) -> Option<i128> {
    let operand = |position: usize| integer(&node.children[position], narrow);
    match node.kind {
        Kind::Wide(number) => Some(number.into()),
        Kind::Unary(Unary::Plus) => operand(0),
        Kind::Unary(Unary::Minus) => operand(0)?.checked_neg(),
        Kind::Unary(Unary::Invert) => Some(!operand(0)?),
        Kind::Binary(operator) => apply(operator, operand(0)?, operand(1)?),
        Kind::Conditional => operand(if narrow(&node.children[1])?.is_true() { 0 } else { 2 }),
        _ => match narrow(node)? {
            // This is how a variable holds a number that is too large for a `Value`.
            Value::Str(digits) => {
                digits.parse::<u64>().ok().filter(|n| n >> 63 == 1).map(i128::from)
            }
            value => value.integer().map(i128::from),
        },
    }
}

fn apply(operator: Binary, a: i128, b: i128) -> Option<i128> {
    let floor = || Some(a.checked_div(b)? - i128::from(a % b != 0 && (a < 0) != (b < 0)));
    let power = |base: i128| base.checked_pow(b.try_into().ok()?);
    match operator {
        Binary::BitOr => Some(a | b),
        Binary::BitXor => Some(a ^ b),
        Binary::BitAnd => Some(a & b),
        Binary::ShiftLeft => a.checked_mul(power(2)?),
        Binary::ShiftRight => a.checked_shr(b.try_into().ok()?),
        Binary::Add => a.checked_add(b),
        Binary::Subtract => a.checked_sub(b),
        Binary::Multiply => a.checked_mul(b),
        Binary::FloorDivide => floor(),
        Binary::Remainder => a.checked_sub(floor()?.checked_mul(b)?),
        Binary::Power => power(a),
        Binary::Divide => None,
    }
}

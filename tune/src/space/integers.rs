//! Fast evaluation of expressions that need only integers: at one point, or for all values of one
//! parameter at once. Other expressions, and those that fail, are left to the general evaluator.

use crate::expr::{Binary, Kind, Node};
use crate::value::Value;

/// This limits the time and memory for one condition. The general evaluator has its own limits.
const MAX_OPERATIONS: usize = 1 << 22;

/// The value of arithmetic, or of one comparison, at the `chosen` values. `nodes` counts the work.
pub(super) fn at_point(node: &Node, chosen: &[Value], nodes: &mut usize) -> Option<Value> {
    match (&node.kind, &node.children[..]) {
        (Kind::Compare(chain), [left, right]) => chain[0]
            .on_integers(operand(left, chosen, nodes)?, operand(right, chosen, nodes)?)
            .map(Value::Bool),
        _ => operand(node, chosen, nodes).map(Value::Int),
    }
}

/// Most nodes are leaves, so those are handled inline, without a call.
#[inline(always)]
fn operand(node: &Node, chosen: &[Value], nodes: &mut usize) -> Option<i64> {
    let value = match &node.kind {
        Kind::Constant(value) => value,
        Kind::Name(param) => &chosen[*param],
        _ => return arithmetic(node, chosen, nodes),
    };
    if let Value::Int(number) = value { Some(*number) } else { None }
}

fn arithmetic(node: &Node, chosen: &[Value], nodes: &mut usize) -> Option<i64> {
    let (Kind::Binary(operator), [left, right]) = (&node.kind, &node.children[..]) else {
        return None;
    };
    *nodes += 1;
    let (a, b) = (operand(left, chosen, nodes)?, operand(right, chosen, nodes)?);
    match operator {
        Binary::Add => a.checked_add(b),
        Binary::Multiply => a.checked_mul(b),
        _ => operator.on_integers(a, b).ok()?.integer(),
    }
}

/// A node's result for all values of a parameter, with booleans as 0 and 1.
enum Column {
    Same(i64),
    Each(Vec<i64>),
}

/// Evaluates a condition for all values of `param` in one walk over its tree. A part that does not
/// name `param` is evaluated only once.
pub(super) struct Columns<'a> {
    /// The values of the parameters before `param`.
    pub chosen: &'a [Value],
    pub param: usize,
    pub values: &'a [i64],
    /// The work done so far: the nodes visited, and the operations on single values.
    pub nodes: usize,
    pub operations: usize,
}

impl Columns<'_> {
    /// Clears the flags of the values that make `condition` false. If the condition needs the
    /// general evaluator, returns `None` and changes no flag.
    pub fn filter(&mut self, condition: &Node, flags: &mut [bool]) -> Option<()> {
        match self.eval(condition)? {
            Column::Same(0) => flags.fill(false),
            Column::Same(_) => {}
            Column::Each(results) => {
                flags.iter_mut().zip(results).for_each(|(flag, result)| *flag &= result != 0)
            }
        }
        Some(())
    }

    fn eval(&mut self, node: &Node) -> Option<Column> {
        self.nodes += 1;
        if self.operations > MAX_OPERATIONS {
            return None;
        }
        match (&node.kind, &node.children[..]) {
            (Kind::Constant(value), _) => value.integer().map(Column::Same),
            (Kind::Name(param), _) if *param == self.param => {
                self.operations += self.values.len();
                Some(Column::Each(self.values.to_vec()))
            }
            (Kind::Name(param), _) => self.chosen[*param].integer().map(Column::Same),
            (Kind::Unary(operator), [operand]) => {
                let operand = self.eval(operand)?;
                self.combine(operand, Column::Same(0), |a, _| {
                    operator.apply(&a.into()).ok()?.integer()
                })
            }
            (Kind::Binary(operator), [left, right]) => {
                let (left, right) = (self.eval(left)?, self.eval(right)?);
                self.combine(left, right, |a, b| operator.on_integers(a, b).ok()?.integer())
            }
            (Kind::Compare(chain), [left, right]) => {
                let (left, right) = (self.eval(left)?, self.eval(right)?);
                self.combine(left, right, |a, b| chain[0].on_integers(a, b).map(i64::from))
            }
            (Kind::And | Kind::Or, [first, rest @ ..]) => {
                let decisive = matches!(node.kind, Kind::Or);
                let mut result = self.eval(first)?;
                for operand in rest {
                    if matches!(result, Column::Same(a) if (a != 0) == decisive) {
                        break;
                    }
                    let operand = self.eval(operand)?;
                    result = self.combine(result, operand, |a, b| {
                        Some(if (a != 0) == decisive { a } else { b })
                    })?;
                }
                Some(result)
            }
            _ => None,
        }
    }

    fn combine(
        &mut self,
        left: Column,
        right: Column,
        operation: impl Fn(i64, i64) -> Option<i64>,
    ) -> Option<Column> {
        let results = match (left, right) {
            (Column::Same(a), Column::Same(b)) => return operation(a, b).map(Column::Same),
            (Column::Each(left), Column::Same(b)) => updated(left, |_, a| operation(a, b)),
            (Column::Same(a), Column::Each(right)) => updated(right, |_, b| operation(a, b)),
            (Column::Each(left), Column::Each(right)) => {
                updated(left, |at, a| operation(a, right[at]))
            }
        };
        self.operations += self.values.len();
        results.map(Column::Each)
    }
}

fn updated(mut values: Vec<i64>, update: impl Fn(usize, i64) -> Option<i64>) -> Option<Vec<i64>> {
    for (at, value) in values.iter_mut().enumerate() {
        *value = update(at, *value)?;
    }
    Some(values)
}

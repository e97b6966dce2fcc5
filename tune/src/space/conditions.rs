//! Splits constraints into conditions that are as small as possible and name only parameters.

use super::Parameter;
use crate::error::Result;
use crate::expr::{Expr, Kind, Node};
use crate::value::Value;

/// A part of a constraint that must hold by itself. The slot of each name in it is the position of
/// a parameter.
pub(super) struct Condition {
    pub node: Node,
    /// The parameters that it reads, ascending.
    pub params: Vec<usize>,
    /// The position of the constraint that it comes from.
    pub origin: usize,
}

pub(super) fn conditions(
    params: &[Parameter],
    constraints: &[Expr],
    constants: &dyn Fn(&str) -> Option<Value>,
) -> Result<Vec<Condition>> {
    let names: Vec<_> = params.iter().map(|param| param.name.as_str()).collect();
    let mut conditions = Vec::new();
    for (origin, constraint) in constraints.iter().enumerate() {
        let meaning =
            |(slot, name): (usize, &str)| match names.iter().position(|other| *other == name) {
                // A parameter with one value is treated as a constant, so that it links no others.
                Some(position) => Ok(match &params[position].values[..] {
                    [only] => Kind::Constant(only.clone()),
                    _ => Kind::Name(position),
                }),
                None => constants(name).map(Kind::Constant).ok_or_else(|| {
                    let context = format!("constraint `{}`", constraint.text());
                    constraint.unknown_name(slot, &names).in_constraint(origin, &context)
                }),
            };
        let meanings: Vec<_> =
            constraint.names().into_iter().enumerate().map(meaning).collect::<Result<_>>()?;
        split(substitute(constraint.root(), &meanings), origin, &mut conditions);
    }
    Ok(conditions)
}

fn substitute(node: &Node, meanings: &[Kind]) -> Node {
    let kind = if let Kind::Name(slot) = node.kind { &meanings[slot] } else { &node.kind };
    let children = node.children.iter().map(|child| substitute(child, meanings)).collect();
    Node { kind: kind.clone(), children, span: node.span.clone() }
}

/// Splits `a and b` and `a < b < c`, so that each part prunes as soon as its parameters are chosen.
fn split(node: Node, origin: usize, conditions: &mut Vec<Condition>) {
    match &node.kind {
        Kind::And => node.children.into_iter().for_each(|child| split(child, origin, conditions)),
        Kind::Compare(chain) if chain.len() > 1 => {
            for (comparison, pair) in chain.iter().zip(node.children.windows(2)) {
                let kind = Kind::Compare([*comparison].into());
                split(
                    Node { kind, children: pair.to_vec(), span: node.span.clone() },
                    origin,
                    conditions,
                );
            }
        }
        _ => conditions.push(Condition { params: node.slots(), node, origin }),
    }
}

/// Collects the largest parts of `node` that depend only on parameters before `next`. The rest of
/// the node needs only the values of these parts, not those of the parameters. For example, when
/// `c` is next, `a * b * c <= 64` needs only the product `a * b`.
pub(super) fn settled_parts<'a>(node: &'a Node, next: usize, parts: &mut Vec<&'a Node>) {
    match node.slots()[..] {
        [] => {}
        [first, ..] if first >= next => {}
        [.., last] if last < next && !node.has_locals() => parts.push(node),
        _ => node.children.iter().for_each(|child| settled_parts(child, next, parts)),
    }
}

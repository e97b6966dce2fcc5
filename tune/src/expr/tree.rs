//! The syntax tree of an expression.

use std::ops::Range;

use super::functions::Function;
use super::operators::{Binary, Comparison, Unary};
use crate::value::Value;

#[derive(Clone)]
pub(crate) struct Node {
    pub kind: Kind,
    pub children: Vec<Node>,
    pub span: Range<usize>,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Constant(Value),
    /// An integer that is too large for a [`Value`].
    Wide(u64),
    /// A free name, by its slot.
    Name(usize),
    /// A comprehension's variable, counted from the outermost.
    Local(usize),
    Unary(Unary),
    Binary(Binary),
    /// A chain such as `a < b <= c`, with one comparison between each child and the next.
    Compare(Box<[Comparison]>),
    And,
    Or,
    /// `a if condition else b`, with its three children in that order.
    Conditional,
    List,
    Index,
    Call(Function),
    /// A list comprehension. It has a child for each clause, and a last one for the element.
    Comprehension(Box<[Clause]>),
}

#[derive(Clone)]
pub(crate) enum Clause {
    For { variable: Range<usize> },
    If,
}

impl Node {
    /// Calls `visit` on this node and all below it.
    pub fn walk(&self, visit: &mut impl FnMut(&Node)) {
        visit(self);
        self.children.iter().for_each(|child| child.walk(visit));
    }

    /// The slots of the free names in this node, ascending and without repeats.
    pub fn slots(&self) -> Vec<usize> {
        let mut slots = Vec::new();
        self.walk(&mut |node| {
            if let Kind::Name(slot) = node.kind {
                slots.push(slot);
            }
        });
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    /// Whether the node uses a comprehension's variable, and so may have no value outside it.
    pub fn has_locals(&self) -> bool {
        matches!(self.kind, Kind::Local(_)) || self.children.iter().any(Self::has_locals)
    }
}

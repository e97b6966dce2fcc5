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
    /// A free name, by its slot.
    Name(usize),
    /// A comprehension's variable, counted from the outermost.
    Local(usize),
    Unary(Unary),
    Binary(Binary),
    /// A chain, with one comparison between each two children.
    Compare(Box<[Comparison]>),
    And,
    Or,
    /// Children: the value if true, the condition, the value if false.
    Conditional,
    List,
    Index,
    Call(Function),
    /// One child for each clause, then the element.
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

    /// The slots of the free names, ascending and each once.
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

    /// Whether a comprehension's variable occurs, so that the node may have no value by itself.
    pub fn has_locals(&self) -> bool {
        matches!(self.kind, Kind::Local(_)) || self.children.iter().any(Self::has_locals)
    }
}

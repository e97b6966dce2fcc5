//! Expressions: a subset of Python, parsed once into a tree and never run as code.

mod eval;
mod functions;
mod lexer;
mod operators;
mod parser;
mod size;
mod tree;
mod wide;

use std::fmt;
use std::sync::Arc;

pub(crate) use eval::Evaluator;
pub(crate) use functions::Function;
pub(crate) use operators::{Binary, Comparison, Unary, equal};
pub(crate) use tree::{Clause, Kind, Node};

use crate::error::{Error, Result, suggestion};
use crate::value::Value;
use parser::Parsed;

/// A parsed expression. Cloning one is cheap.
#[derive(Clone)]
pub struct Expr(Arc<Parsed>);

impl Expr {
    /// Parses `text`.
    pub fn parse(text: &str) -> Result<Self> {
        parser::parse(text).map(|parsed| Self(Arc::new(parsed)))
    }

    /// The text that was parsed.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The free names, each once. Functions and comprehension variables are not free.
    pub fn names(&self) -> Vec<&str> {
        self.0.names.iter().map(|(name, _)| name.as_str()).collect()
    }

    /// Evaluates the expression. `lookup` gives the value of each name that the evaluation reaches.
    pub fn eval(&self, lookup: &dyn Fn(&str) -> Option<Value>) -> Result<Value> {
        self.eval_node(&self.0.root, lookup)
    }

    /// Evaluates integer arithmetic that may exceed 64 signed bits. Returns `None` if the result is
    /// not an integer, or if the evaluation fails.
    pub fn eval_wide(&self, lookup: &dyn Fn(&str) -> Option<Value>) -> Option<i128> {
        wide::integer(&self.0.root, &|node| self.eval_node(node, lookup).ok())
    }

    fn eval_node(&self, node: &Node, lookup: &dyn Fn(&str) -> Option<Value>) -> Result<Value> {
        let by_slot =
            |slot: usize| lookup(&self.0.names[slot].0).ok_or_else(|| self.unknown_name(slot, &[]));
        Evaluator::new(by_slot).eval(node)
    }

    pub(crate) fn root(&self) -> &Node {
        &self.0.root
    }

    pub(crate) fn unknown_name(&self, slot: usize, known: &[&str]) -> Error {
        let (name, span) = &self.0.names[slot];
        let hint = suggestion(name, known.iter().copied().chain(["True", "False"]));
        Error::new(format!("unknown name `{name}`{hint}")).at(span)
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expr").field(&self.text()).finish()
    }
}

//! Evaluates a syntax tree, within limits on work and memory.

use super::functions::{integer, items};
use super::size::check_size;
use super::tree::{Clause, Kind, Node};
use crate::error::{Error, Result};
use crate::value::Value;

/// This limits the recursion of every function that walks a value. Comprehensions can nest lists
/// far deeper than brackets can.
const MAX_LIST_DEPTH: usize = 32;
/// The most steps in one evaluation. Visiting a node is a step, and so is making or comparing an
/// element.
const MAX_STEPS: usize = 10_000_000;
/// Making a list takes about as long as this many other steps.
const ALLOCATION_STEPS: usize = 12;

/// The state of one evaluation. `lookup` gives the value of a free name by its slot.
pub(crate) struct Evaluator<L> {
    lookup: L,
    locals: Vec<Value>,
    pub steps: usize,
}

impl<L: Fn(usize) -> Result<Value>> Evaluator<L> {
    pub fn new(lookup: L) -> Self {
        Self { lookup, locals: Vec::new(), steps: 0 }
    }

    /// Gives values to the variables of the comprehensions around the node.
    pub fn within(self, locals: Vec<Value>) -> Self {
        Self { locals, ..self }
    }

    /// Evaluates a node. Most nodes are leaves, so those are handled inline, without a call.
    #[inline(always)]
    pub fn eval(&mut self, node: &Node) -> Result<Value> {
        self.steps += 1;
        match &node.kind {
            Kind::Constant(value) => Ok(value.clone()),
            Kind::Name(slot) => (self.lookup)(*slot),
            _ => self.operation(node).map_err(|error| error.at(&node.span)),
        }
    }

    fn operation(&mut self, node: &Node) -> Result<Value> {
        let children = &node.children[..];
        match &node.kind {
            Kind::Constant(_) | Kind::Name(_) => self.eval(node),
            Kind::Wide(n) => Err(Error::new(format!("`{n}` does not fit a signed 64-bit integer"))),
            Kind::Local(depth) => Ok(self.locals[*depth].clone()),
            Kind::Unary(operator) => operator.apply(&self.eval(&children[0])?),
            Kind::Binary(operator) => {
                let (left, right) = (self.operand(&children[0])?, self.operand(&children[1])?);
                let result = operator.apply(&left, &right)?;
                self.charge(&result).map(|()| result)
            }
            Kind::Compare(chain) => {
                let mut left = self.operand(&children[0])?;
                for (comparison, child) in chain.iter().zip(&children[1..]) {
                    let right = self.operand(child)?;
                    if !comparison.holds(&left, &right)? {
                        return Ok(Value::Bool(false));
                    }
                    left = right;
                }
                Ok(Value::Bool(true))
            }
            Kind::And | Kind::Or => {
                let decisive = matches!(node.kind, Kind::Or);
                let mut value = Value::Bool(!decisive);
                for child in children {
                    value = self.eval(child)?;
                    if value.is_true() == decisive {
                        break;
                    }
                }
                Ok(value)
            }
            Kind::Conditional => {
                let branch = if self.eval(&children[1])?.is_true() { 0 } else { 2 };
                self.eval(&children[branch])
            }
            Kind::List => self.operands(children).map(Value::from),
            Kind::Index => self.index(&children[0], &children[1]),
            Kind::Call(function) => {
                let result = function.call(&self.operands(children)?)?;
                self.charge(&result).map(|()| result)
            }
            Kind::Comprehension(clauses) => {
                let mut list = BoundedList::default();
                self.comprehend(clauses, children, &mut list)?;
                Ok(list.items.into())
            }
        }
    }

    /// Counts the work of going through `value` once.
    #[inline]
    fn charge(&mut self, value: &Value) -> Result<()> {
        if matches!(value, Value::Str(_) | Value::List(_)) {
            self.steps += value.weight();
            self.check_steps()?;
        }
        Ok(())
    }

    fn check_steps(&self) -> Result<()> {
        if self.steps > MAX_STEPS {
            return Err(Error::new(format!("the expression takes more than {MAX_STEPS} steps")));
        }
        Ok(())
    }

    #[inline(always)]
    fn operand(&mut self, node: &Node) -> Result<Value> {
        let value = self.eval(node)?;
        self.charge(&value).map(|()| value)
    }

    fn operands(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        self.steps += ALLOCATION_STEPS;
        let mut list = BoundedList::default();
        for node in nodes {
            list.push(self.operand(node)?)?;
        }
        Ok(list.items)
    }

    fn index(&mut self, sequence: &Node, index: &Node) -> Result<Value> {
        let (sequence, index) = (self.eval(sequence)?, integer(&self.eval(index)?)?);
        let position = |length: usize| {
            let from_start = if index < 0 { index + length as i64 } else { index };
            usize::try_from(from_start).ok().filter(|&position| position < length).ok_or_else(
                || Error::new(format!("index {index} is out of range for a length of {length}")),
            )
        };
        if let Value::Str(text) = &sequence {
            self.charge(&sequence)?;
            let letter: String =
                text.chars().skip(position(text.chars().count())?).take(1).collect();
            return Ok(letter.as_str().into());
        }
        let items = items(&sequence)?;
        Ok(items[position(items.len())?].clone())
    }

    fn comprehend(
        &mut self,
        clauses: &[Clause],
        nodes: &[Node],
        list: &mut BoundedList,
    ) -> Result<()> {
        self.check_steps()?;
        let value = self.operand(&nodes[0])?;
        match clauses.split_first() {
            None => list.push(value),
            Some((Clause::If, rest)) if value.is_true() => self.comprehend(rest, &nodes[1..], list),
            Some((Clause::If, _)) => Ok(()),
            Some((Clause::For { .. }, rest)) => {
                for item in items(&value).map_err(|error| error.at(&nodes[0].span))? {
                    self.locals.push(item.clone());
                    self.comprehend(rest, &nodes[1..], list)?;
                    self.locals.pop();
                }
                Ok(())
            }
        }
    }
}

/// A list under construction, which refuses to grow past the limits on size and depth.
#[derive(Default)]
struct BoundedList {
    items: Vec<Value>,
    size: usize,
}

impl BoundedList {
    fn push(&mut self, item: Value) -> Result<()> {
        if item.depth() >= MAX_LIST_DEPTH {
            return Err(Error::new(format!("lists are nested more than {MAX_LIST_DEPTH} deep")));
        }
        self.size += item.weight();
        self.items.push(item);
        check_size(self.size)
    }
}

//! Turns an expression into a term, given the values of all but a few of its names.

use super::{Operator, Term};
use crate::expr::{Binary, Clause, Comparison, Evaluator, Expr, Kind, Node, Unary};
use crate::value::Value;

/// The longest list that is written out as a term. It bounds the term's depth.
const MOST_ITEMS: usize = 32;

impl Expr {
    /// The expression as a term. `open` gives the term of each name whose value comes later, and
    /// `known` the values of the others. Returns `None` if an open name is used for more than
    /// arithmetic, as in `range(n)`.
    pub fn specialise(
        &self,
        open: &dyn Fn(&str) -> Option<Term>,
        known: &dyn Fn(&str) -> Option<Value>,
    ) -> Option<Term> {
        Specialiser { expr: self, open, known, locals: Vec::new() }.number(self.root())
    }
}

struct Specialiser<'a> {
    expr: &'a Expr,
    open: &'a dyn Fn(&str) -> Option<Term>,
    known: &'a dyn Fn(&str) -> Option<Value>,
    locals: Vec<Value>,
}

impl Specialiser<'_> {
    /// The node's value, if it needs no open name.
    fn value(&self, node: &Node) -> Option<Value> {
        let names = self.expr.names();
        let lookup = |slot: usize| {
            let value = (self.known)(names[slot]).filter(|_| (self.open)(names[slot]).is_none());
            value.ok_or_else(|| self.expr.unknown_name(slot, &[]))
        };
        Evaluator::new(lookup).within(self.locals.clone()).eval(node).ok()
    }

    fn number(&mut self, node: &Node) -> Option<Term> {
        if let Some(value) = self.value(node) {
            return Term::of(&value);
        }
        let children = &node.children[..];
        Some(match &node.kind {
            Kind::Name(slot) => (self.open)(self.expr.names()[*slot])?,
            Kind::Unary(operator) => unary(*operator, self.number(&children[0])?)?,
            Kind::Binary(operator) => {
                binary(*operator, self.number(&children[0])?, self.number(&children[1])?)?
            }
            Kind::Compare(chain) => {
                let pairs = chain.iter().zip(children.windows(2));
                all(pairs.map(|(how, sides)| self.compare(*how, sides)).collect::<Option<_>>()?)
            }
            Kind::And | Kind::Or => self.logic(matches!(node.kind, Kind::Or), children)?,
            Kind::Conditional => match self.condition(&children[1])? {
                Term::Integer(truth) => self.number(&children[if truth == 0 { 2 } else { 0 }])?,
                open => choice(open, self.number(&children[0])?, self.number(&children[2])?),
            },
            Kind::Index => index(self.items(&children[0])?, self.number(&children[1])?)?,
            Kind::Call(function) => self.call(function.name(), children)?,
            _ => return None,
        })
    }

    /// The node's truth as an integer.
    fn condition(&mut self, node: &Node) -> Option<Term> {
        match self.value(node) {
            Some(value) => Some(Term::Integer(value.is_true().into())),
            None => self.number(node).map(Term::truth),
        }
    }

    /// `a or b`, or `a and b`, which give one of their operands.
    fn logic(&mut self, is_or: bool, nodes: &[Node]) -> Option<Term> {
        let (first, rest) = nodes.split_first()?;
        let first = self.number(first)?;
        Some(match first.clone().truth() {
            _ if rest.is_empty() => first,
            Term::Integer(truth) if (truth != 0) == is_or => first,
            Term::Integer(_) => self.logic(is_or, rest)?,
            open if is_or && open == first => choice(open, 1_i64.into(), self.logic(is_or, rest)?),
            open if is_or => choice(open, first, self.logic(is_or, rest)?),
            open => choice(open, self.logic(is_or, rest)?, 0_i64.into()),
        })
    }

    fn compare(&mut self, how: Comparison, sides: &[Node]) -> Option<Term> {
        if let (Some(left), Some(right)) = (self.value(&sides[0]), self.value(&sides[1])) {
            return Some(Term::Integer(how.holds(&left, &right).ok()?.into()));
        }
        let left = self.number(&sides[0])?;
        if let Comparison::In | Comparison::NotIn = how {
            let items = self.items(&sides[1])?.into_iter();
            let is_in = any(items.map(|item| left.clone().with(Operator::Equal, item)).collect());
            return Some(if how == Comparison::In { is_in } else { is_in.negated() });
        }
        let right = self.number(&sides[1])?;
        Some(match how {
            Comparison::Equal => left.with(Operator::Equal, right),
            Comparison::Less => left.with(Operator::Less, right),
            Comparison::AtMost => left.with(Operator::AtMost, right),
            Comparison::Greater => right.with(Operator::Less, left),
            Comparison::AtLeast => right.with(Operator::AtMost, left),
            _ => left.with(Operator::NotEqual, right),
        })
    }

    /// The numbers of a list whose length is known.
    fn items(&mut self, node: &Node) -> Option<Vec<Term>> {
        let items: Vec<_> = match (self.value(node), &node.kind) {
            (Some(Value::List(items)), _) => items.iter().map(Term::of).collect::<Option<_>>()?,
            (None, Kind::List) => self.numbers(&node.children)?,
            (None, Kind::Comprehension(clauses)) => self.comprehend(clauses, &node.children)?,
            _ => return None,
        };
        Some(items).filter(|items| items.len() <= MOST_ITEMS)
    }

    fn numbers(&mut self, nodes: &[Node]) -> Option<Vec<Term>> {
        nodes.iter().map(|node| self.number(node)).collect()
    }

    fn comprehend(&mut self, clauses: &[Clause], nodes: &[Node]) -> Option<Vec<Term>> {
        let Some((clause, rest)) = clauses.split_first() else { return self.numbers(nodes) };
        let mut all = Vec::new();
        match (clause, self.value(&nodes[0])?) {
            (Clause::If, value) if !value.is_true() => {}
            (Clause::If, _) => all = self.comprehend(rest, &nodes[1..])?,
            (Clause::For { .. }, Value::List(items)) if items.len() <= MOST_ITEMS => {
                for item in items.iter() {
                    self.locals.push(item.clone());
                    all.extend(self.comprehend(rest, &nodes[1..])?);
                    self.locals.pop();
                    (all.len() <= MOST_ITEMS).then_some(())?;
                }
            }
            _ => return None,
        }
        Some(all)
    }

    fn call(&mut self, name: &str, nodes: &[Node]) -> Option<Term> {
        use Operator::*;
        let takes_list = matches!(name, "all" | "any" | "len" | "max" | "min" | "prod" | "sum");
        let numbers = match nodes {
            [list] if takes_list => self.items(list)?,
            _ => self.numbers(nodes)?,
        };
        let fold = |operator| numbers.iter().cloned().reduce(|all, next| all.with(operator, next));
        let one = |operator| Some(Term::apply(operator, numbers.clone()));
        let are_whole = !numbers.iter().any(Term::is_real);
        match (name, &numbers[..]) {
            ("all", _) => Some(all(numbers.into_iter().map(Term::truth).collect())),
            ("any", _) => Some(any(numbers.into_iter().map(Term::truth).collect())),
            ("len", _) => Some(numbers.len().into()),
            ("max", _) => fold(Max),
            ("min", _) => fold(Min),
            ("sum", _) => fold(Add),
            ("prod", _) => fold(Multiply),
            ("abs", [x]) => Some(x.clone().with(Max, unary(Unary::Minus, x.clone())?)),
            ("bool", [x]) => Some(x.clone().truth()),
            ("int", [x]) if are_whole => Some(x.clone()),
            ("int", [x]) if x.operand_of_log2().is_some() => one(Floor),
            ("int", [x]) => Some(choice(x.clone().with(Less, 0_i64), one(Ceil)?, one(Floor)?)),
            ("pow", [base, exponent]) => binary(Binary::Power, base.clone(), exponent.clone()),
            ("math.pow", [base, exponent]) => {
                Some(base.clone().real().with(Power, exponent.clone()))
            }
            ("cdiv", _) if are_whole => one(CeilDivide),
            ("gcd", _) if are_whole => one(Gcd),
            (_, [_]) => {
                let plain = [Float, Floor, Ceil, Round, Sqrt, Log2, Log, Exp, Sin, Cos];
                one(plain.into_iter().find(|operator| operator.name() == name)?)
            }
            _ => None,
        }
    }
}

fn choice(condition: Term, yes: Term, no: Term) -> Term {
    Term::apply(Operator::If, [condition, yes, no])
}

fn all(conditions: Vec<Term>) -> Term {
    let both = |rest, first| choice(first, rest, 0_i64.into());
    conditions.into_iter().rev().reduce(both).unwrap_or(Term::Integer(1))
}

fn any(conditions: Vec<Term>) -> Term {
    let either = |rest, first| choice(first, 1_i64.into(), rest);
    conditions.into_iter().rev().reduce(either).unwrap_or(Term::Integer(0))
}

fn unary(operator: Unary, number: Term) -> Option<Term> {
    match operator {
        Unary::Plus => Some(number),
        Unary::Minus => Some(number * -1_i64),
        Unary::Invert => (!number.is_real()).then(|| Term::Integer(-1) - number),
        Unary::Not => Some(number.truth().negated()),
    }
}

fn binary(operator: Binary, left: Term, right: Term) -> Option<Term> {
    let are_whole = !left.is_real() && !right.is_real();
    let operator = match operator {
        Binary::Add => Operator::Add,
        Binary::Subtract => Operator::Subtract,
        Binary::Multiply => Operator::Multiply,
        Binary::Divide => Operator::Divide,
        Binary::Power => match right {
            Term::Integer(..0) => return Some(left.real().with(Operator::Power, right)),
            _ => Operator::Power,
        },
        _ if !are_whole => return None,
        Binary::FloorDivide => Operator::FloorDivide,
        Binary::Remainder => Operator::Remainder,
        Binary::BitOr => Operator::BitOr,
        Binary::BitXor => Operator::BitXor,
        Binary::BitAnd => Operator::BitAnd,
        Binary::ShiftLeft => Operator::ShiftLeft,
        Binary::ShiftRight => Operator::ShiftRight,
    };
    Some(left.with(operator, right))
}

/// An item of a list. A position outside the list divides by zero, so that the term fails.
fn index(items: Vec<Term>, position: Term) -> Option<Term> {
    let (count, outside) = (items.len() as i64, Term::Integer(1) % 0_i64);
    (!position.is_real()).then_some(())?;
    let is_at =
        |at: i64| any([at, at - count].map(|at| position.clone().with(Operator::Equal, at)).into());
    let pairs = (0..count).zip(items);
    Some(pairs.fold(outside, |otherwise, (at, item)| choice(is_at(at), item, otherwise)))
}

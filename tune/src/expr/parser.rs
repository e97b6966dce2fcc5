//! Parses tokens into a tree, with Python's precedence.

use std::collections::HashMap;
use std::ops::Range;

use super::functions::Function;
use super::lexer::{Token, tokens};
use super::operators::{Binary, Comparison, Unary};
use super::tree::{Clause, Kind, Node};
use crate::error::{Error, Result};

const MAX_LENGTH: usize = 100_000;
/// This limits the recursion of the parser.
const MAX_NESTING: usize = 64;
/// This limits the recursion of every function that walks a tree. The tree of `a + b + c + ...` is
/// as deep as the sum is long.
const MAX_DEPTH: usize = 256;

/// An expression with its syntax tree.
pub(super) struct Parsed {
    pub text: String,
    pub root: Node,
    /// Each free name, with the place of its first use. A name's index in this list is its slot.
    pub names: Vec<(String, Range<usize>)>,
}

pub(super) fn parse(text: &str) -> Result<Parsed> {
    if text.len() > MAX_LENGTH {
        let length = text.len();
        return Err(Error::new(format!(
            "the expression has {length} bytes; the limit is {MAX_LENGTH}"
        )));
    }
    let mut parser = Parser { text, tokens: tokens(text)?, next: 0, nesting: 0 };
    let mut root = parser.expression()?;
    if parser.eat(",") {
        root = parser.sequence(root, &Token::End, 0)?;
    }
    parser.expect(&Token::End)?;
    let mut root = root.node;
    let mut names = Names::default();
    names.resolve(&mut root, text, &mut Vec::new());
    Ok(Parsed { text: text.to_owned(), root, names: names.free })
}

/// A node with the depth of its tree.
struct Tree {
    node: Node,
    depth: usize,
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    next: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.next].0
    }

    fn span(&self) -> Range<usize> {
        self.tokens[self.next].1.clone()
    }

    fn symbol(&self) -> &'a str {
        if let Token::Symbol(symbol) = self.peek() { symbol } else { "" }
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.symbol() == symbol;
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, token: &Token) -> Result<()> {
        match token {
            Token::Symbol(symbol) if !self.eat(symbol) => {
                Err(self.expected(&format!("`{symbol}`")))
            }
            Token::End if self.peek() != token => Err(self.expected("an operator")),
            _ => Ok(()),
        }
    }

    fn expected(&self, what: &str) -> Error {
        let found = match self.peek() {
            Token::End => "the end of the expression".to_owned(),
            _ => format!("`{}`", &self.text[self.span()]),
        };
        Error::new(format!("expected {what}, found {found}")).at(&self.span())
    }

    /// A node that reaches from the byte `start` to the last token taken.
    fn node(&self, kind: Kind, children: Vec<Tree>, start: usize) -> Result<Tree> {
        let span = start..self.tokens[self.next - 1].1.end;
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(Error::new(format!("more than {MAX_DEPTH} operations in a row")).at(&span));
        }
        let children = children.into_iter().map(|child| child.node).collect();
        Ok(Tree { node: Node { kind, children, span }, depth })
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<Tree>) -> Result<Tree> {
        if self.nesting == MAX_NESTING {
            return Err(Error::new(format!("nested more than {MAX_NESTING} deep")).at(&self.span()));
        }
        self.nesting += 1;
        let tree = parse(self);
        self.nesting -= 1;
        tree
    }

    fn expression(&mut self) -> Result<Tree> {
        self.nested(|parser| {
            let start = parser.span().start;
            let value = parser.disjunction()?;
            if !parser.eat("if") {
                return Ok(value);
            }
            let condition = parser.disjunction()?;
            parser.expect(&Token::Symbol("else"))?;
            let otherwise = parser.expression()?;
            parser.node(Kind::Conditional, vec![value, condition, otherwise], start)
        })
    }

    fn disjunction(&mut self) -> Result<Tree> {
        self.joined("or", Kind::Or, |parser| parser.joined("and", Kind::And, Self::negation))
    }

    fn joined(
        &mut self,
        word: &str,
        kind: Kind,
        operand: fn(&mut Self) -> Result<Tree>,
    ) -> Result<Tree> {
        let start = self.span().start;
        let mut operands = vec![operand(self)?];
        while self.eat(word) {
            operands.push(operand(self)?);
        }
        if operands.len() == 1 { Ok(operands.remove(0)) } else { self.node(kind, operands, start) }
    }

    fn negation(&mut self) -> Result<Tree> {
        let start = self.span().start;
        if self.eat("not") {
            let operand = self.nested(Self::negation)?;
            return self.node(Kind::Unary(Unary::Not), vec![operand], start);
        }
        let mut operands = vec![self.binary(0)?];
        let mut chain = Vec::new();
        while let Some(comparison) = Comparison::from_symbol(self.symbol()) {
            self.next += 1;
            if comparison == Comparison::NotIn {
                self.expect(&Token::Symbol("in"))?;
            }
            chain.push(comparison);
            operands.push(self.binary(0)?);
        }
        if chain.is_empty() {
            return Ok(operands.remove(0));
        }
        self.node(Kind::Compare(chain.into()), operands, start)
    }

    /// Parses the operators that group to the left and have a higher precedence than `above`.
    fn binary(&mut self, above: u8) -> Result<Tree> {
        let start = self.span().start;
        let mut left = self.unary()?;
        while let Some((operator, precedence)) = Binary::from_symbol(self.symbol())
            && precedence > above
        {
            self.next += 1;
            let right = self.binary(precedence)?;
            left = self.node(Kind::Binary(operator), vec![left, right], start)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Tree> {
        let start = self.span().start;
        if let Some(operator) = Unary::from_symbol(self.symbol()) {
            self.next += 1;
            let operand = self.nested(Self::unary)?;
            return self.node(Kind::Unary(operator), vec![operand], start);
        }
        let mut base = self.atom()?;
        while self.eat("[") {
            let index = self.expression()?;
            self.expect(&Token::Symbol("]"))?;
            base = self.node(Kind::Index, vec![base, index], start)?;
        }
        if !self.eat("**") {
            return Ok(base);
        }
        let exponent = self.nested(Self::unary)?;
        self.node(Kind::Binary(Binary::Power), vec![base, exponent], start)
    }

    fn atom(&mut self) -> Result<Tree> {
        let (token, span) = self.tokens[self.next].clone();
        if !matches!(
            token,
            Token::Literal(_) | Token::Wide(_) | Token::Name(_) | Token::Symbol("(" | "[")
        ) {
            return Err(self.expected("a value"));
        }
        self.next += 1;
        match token {
            Token::Literal(value) => self.node(Kind::Constant(value), Vec::new(), span.start),
            Token::Wide(number) => self.node(Kind::Wide(number), Vec::new(), span.start),
            Token::Name(name) if self.eat("(") => {
                let function = Function::named(name).map_err(|error| error.at(&span))?;
                let arguments = self.arguments()?;
                let call = self.node(Kind::Call(function), arguments, span.start)?;
                let count = call.node.children.len();
                function.check_arguments(count).map_err(|error| error.at(&call.node.span))?;
                Ok(call)
            }
            // The slot is set after parsing, since a comprehension's element comes before the
            // clauses that bind its names.
            Token::Name(_) => self.node(Kind::Name(0), Vec::new(), span.start),
            Token::Symbol("(") => self.bracketed(")", span.start),
            _ => self.bracketed("]", span.start),
        }
    }

    fn bracketed(&mut self, close: &'static str, start: usize) -> Result<Tree> {
        if self.eat(close) {
            return self.node(Kind::List, Vec::new(), start);
        }
        let first = self.expression()?;
        let end = Token::Symbol(close);
        if self.symbol() == "for" {
            let comprehension = self.comprehension(first)?;
            return self.expect(&end).map(|()| comprehension);
        }
        if self.eat(",") {
            return self.sequence(first, &end, start);
        }
        self.expect(&end)?;
        if close == ")" { Ok(first) } else { self.node(Kind::List, vec![first], start) }
    }

    /// Parses the rest of a list, after its first comma.
    fn sequence(&mut self, first: Tree, end: &Token, start: usize) -> Result<Tree> {
        let items = self.items(vec![first], end)?;
        self.node(Kind::List, items, start)
    }

    fn items(&mut self, mut items: Vec<Tree>, end: &Token) -> Result<Vec<Tree>> {
        while self.peek() != end {
            items.push(self.expression()?);
            if !self.eat(",") {
                break;
            }
        }
        self.expect(end).map(|()| items)
    }

    fn arguments(&mut self) -> Result<Vec<Tree>> {
        if self.eat(")") {
            return Ok(Vec::new());
        }
        let mut first = self.expression()?;
        if self.symbol() == "for" {
            first = self.comprehension(first)?;
        } else if self.eat(",") {
            return self.items(vec![first], &Token::Symbol(")"));
        }
        self.expect(&Token::Symbol(")")).map(|()| vec![first])
    }

    fn comprehension(&mut self, element: Tree) -> Result<Tree> {
        let (mut clauses, mut children) = (Vec::new(), Vec::new());
        while matches!(self.symbol(), "for" | "if") {
            if self.eat("for") {
                if !matches!(self.peek(), Token::Name(_)) {
                    return Err(self.expected("one name"));
                }
                clauses.push(Clause::For { variable: self.span() });
                self.next += 1;
                self.expect(&Token::Symbol("in"))?;
            } else {
                clauses.push(Clause::If);
                self.next += 1;
            }
            children.push(self.nested(Self::disjunction)?);
        }
        let start = element.node.span.start;
        children.push(element);
        // Each clause is a level of recursion when evaluated.
        children.iter_mut().for_each(|child| child.depth += clauses.len());
        self.node(Kind::Comprehension(clauses.into()), children, start)
    }
}

/// The free names met so far, each with its first use.
#[derive(Default)]
struct Names<'a> {
    free: Vec<(String, Range<usize>)>,
    slots: HashMap<&'a str, usize>,
}

impl<'a> Names<'a> {
    /// Turns each name into a variable of an enclosing comprehension or the slot of a free name.
    fn resolve(&mut self, node: &mut Node, text: &'a str, bound: &mut Vec<&'a str>) {
        let outer = bound.len();
        for (position, child) in node.children.iter_mut().enumerate() {
            self.resolve(child, text, bound);
            if let Kind::Comprehension(clauses) = &node.kind
                && let Some(Clause::For { variable }) = clauses.get(position)
            {
                bound.push(&text[variable.clone()]);
            }
        }
        bound.truncate(outer);
        if let Kind::Name(_) = node.kind {
            let name = &text[node.span.clone()];
            node.kind = match bound.iter().rposition(|variable| *variable == name) {
                Some(depth) => Kind::Local(depth),
                None => Kind::Name(*self.slots.entry(name).or_insert_with(|| {
                    self.free.push((name.to_owned(), node.span.clone()));
                    self.free.len() - 1
                })),
            };
        }
    }
}

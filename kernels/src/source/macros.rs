//! Defines and expands macros by the rules of C.

use std::collections::HashMap;
use std::rc::Rc;

use super::lex::{Token, spell};

/// How much one pass may expand: each token counts once, and once more for every 16 bytes. A few
/// lines of macros can otherwise fill any memory.
const MOST_TOKENS: usize = 4_000_000;
/// How deeply calls may be nested in each other's arguments.
const MOST_NESTED_CALLS: usize = 200;
/// How many macros may be in the middle of their expansion at once.
const MOST_ACTIVE: usize = 2000;

/// An expansion has exceeded one of the limits.
pub(super) struct TooLarge;

struct Macro {
    /// The parameters' names, if the macro is called like a function.
    parameters: Option<Vec<Rc<str>>>,
    /// Whether the last parameter takes all remaining arguments.
    is_variadic: bool,
    body: Vec<Token>,
}

/// The tokens that are still to be read, the next one last. `None` marks the end of the expansion
/// of the innermost active macro.
type Unread = Vec<Option<Token>>;

/// The macros that are defined at one point of a source.
#[derive(Default)]
pub(super) struct Macros {
    defined: HashMap<Rc<str>, Rc<Macro>>,
    /// The macros whose expansion is being read.
    active: Vec<Rc<str>>,
    produced: usize,
    /// The names that the last expansion has looked up and not found.
    pub not_found: Vec<Rc<str>>,
    /// Whether the last expansion has called a macro with arguments.
    pub has_called: bool,
}

impl Macros {
    /// Takes the tokens after `#define`.
    pub fn define(&mut self, tokens: &[Token]) {
        let [name, rest @ ..] = tokens else { return };
        let mut definition = Macro { parameters: None, is_variadic: false, body: rest.to_vec() };
        if rest.first().is_some_and(|next| next.is("(") && !next.follows_space)
            && let Some(end) = rest.iter().position(|token| token.is(")"))
        {
            let names = rest[1..end].split(|token| token.is(",")).filter_map(<[_]>::first);
            let name_of = |token: &Token| match token.is("...") {
                true => "__VA_ARGS__".into(),
                false => Rc::clone(&token.text),
            };
            definition = Macro {
                parameters: Some(names.map(name_of).collect()),
                is_variadic: rest[end - 1].is("..."),
                body: rest[end + 1..].to_vec(),
            };
        }
        self.defined.insert(Rc::clone(&name.text), Rc::new(definition));
    }

    pub fn undefine(&mut self, name: &str) {
        self.defined.remove(name);
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.defined.contains_key(name)
    }

    /// Expands every macro in the tokens. The operand of `defined` is left as it is.
    pub fn expand(&mut self, tokens: Vec<Token>) -> Result<Vec<Token>, TooLarge> {
        self.active.clear();
        self.not_found.clear();
        self.has_called = false;
        self.expand_nested(tokens, 0)
    }

    fn expand_nested(&mut self, tokens: Vec<Token>, depth: usize) -> Result<Vec<Token>, TooLarge> {
        self.count(&tokens)?;
        let mut unread: Unread = tokens.into_iter().rev().map(Some).collect();
        let mut output = Vec::<Token>::new();
        while let Some(token) = self.next(&mut unread) {
            let is_operand =
                output.iter().rev().take(2).find(|t| !t.is("(")).is_some_and(|t| t.is("defined"));
            let is_called = || unread.iter().rev().flatten().next().is_some_and(|t| t.is("("));
            let definition = self.defined.get(&token.text).filter(|definition| {
                !token.is_final && !is_operand && (definition.parameters.is_none() || is_called())
            });
            let Some(definition) = definition.cloned() else {
                if token.is_identifier() && !is_operand && !self.is_defined(&token.text) {
                    self.not_found.push(Rc::clone(&token.text));
                }
                output.push(token);
                continue;
            };
            if depth > MOST_NESTED_CALLS || self.active.len() > MOST_ACTIVE {
                return Err(TooLarge);
            }
            self.has_called |= definition.parameters.is_some();
            let arguments = self.arguments(&definition, &mut unread);
            let mut body = self.substitute(&definition, &arguments, depth)?;
            if let Some(first) = body.first_mut() {
                first.follows_space = token.follows_space;
            }
            unread.push(None);
            let at_call = |own| Some(Token { line: token.line, ..own });
            unread.extend(body.into_iter().rev().map(at_call));
            self.active.push(token.text);
        }
        Ok(output)
    }

    fn count(&mut self, tokens: &[Token]) -> Result<(), TooLarge> {
        self.produced += tokens.iter().map(|token| 1 + token.text.len() / 16).sum::<usize>();
        if self.produced > MOST_TOKENS { Err(TooLarge) } else { Ok(()) }
    }

    fn next(&mut self, unread: &mut Unread) -> Option<Token> {
        loop {
            match unread.pop()? {
                Some(mut token) => {
                    token.is_final |= self.active.contains(&token.text);
                    return Some(token);
                }
                None => drop(self.active.pop()),
            }
        }
    }

    /// Reads the parentheses of a call, and returns one argument for each parameter.
    fn arguments(&mut self, definition: &Macro, unread: &mut Unread) -> Vec<Vec<Token>> {
        let Some(parameters) = &definition.parameters else { return Vec::new() };
        self.next(unread);
        let (mut arguments, mut argument, mut depth) = (Vec::new(), Vec::new(), 0);
        while let Some(token) = self.next(unread).filter(|token| depth > 0 || !token.is(")")) {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            let takes_rest = definition.is_variadic && arguments.len() + 1 == parameters.len();
            match token.is(",") && depth == 0 && !takes_rest {
                true => arguments.push(std::mem::take(&mut argument)),
                false => argument.push(token),
            }
        }
        arguments.push(argument);
        arguments.resize(parameters.len(), Vec::new());
        arguments
    }

    /// A macro's body with the arguments in place of the parameters, and `#` and `##` applied.
    fn substitute(
        &mut self,
        definition: &Macro,
        arguments: &[Vec<Token>],
        depth: usize,
    ) -> Result<Vec<Token>, TooLarge> {
        let position =
            |token: &Token| definition.parameters.iter().flatten().position(|p| *p == token.text);
        let mut expanded: Vec<Option<Vec<Token>>> = vec![None; arguments.len()];
        let body = with_optional_parts(&definition.body, arguments.last());
        let (mut body, mut output) = (body.into_iter().peekable(), Vec::<Token>::new());
        // `##` pastes nothing to an empty argument, so the left operand's start is remembered.
        let (mut pastes, mut left_start) = (false, 0);
        while let Some(token) = body.next() {
            if token.is("##") {
                pastes = true;
                continue;
            }
            let stringified = body.peek().and_then(|next| position(next)).filter(|_| token.is("#"));
            let is_raw = pastes || body.peek().is_some_and(|next| next.is("##"));
            let mut operand = match (stringified, position(token)) {
                (Some(index), _) => {
                    body.next();
                    vec![token.replaced_by(&stringify(&arguments[index]))]
                }
                (None, Some(index)) if is_raw => arguments[index].clone(),
                (None, Some(index)) => match &mut expanded[index] {
                    Some(tokens) => tokens.clone(),
                    none => none
                        .insert(self.expand_nested(arguments[index].clone(), depth + 1)?)
                        .clone(),
                },
                (None, None) => vec![token.clone()],
            };
            self.count(&operand)?;
            if let Some(first) = operand.first_mut() {
                first.follows_space = token.follows_space;
            }
            if !std::mem::take(&mut pastes) {
                left_start = output.len();
            } else if let Some(left) = output[left_start..].last_mut() {
                // In `, ## __VA_ARGS__`, the comma is dropped if there are no arguments.
                match (left.is(",") && definition.is_variadic, operand.is_empty()) {
                    (true, true) => drop(output.pop()),
                    (false, false) => {
                        *left = left.replaced_by(&[&*left.text, &operand.remove(0).text].concat());
                    }
                    _ => {}
                }
            }
            output.extend(operand);
        }
        Ok(output)
    }
}

/// A macro's body, in which each `__VA_OPT__(...)` gives its content only if `rest` has tokens.
fn with_optional_parts<'a>(body: &'a [Token], rest: Option<&Vec<Token>>) -> Vec<&'a Token> {
    let (mut kept, mut tokens) = (Vec::new(), body.iter());
    while let Some(token) = tokens.next() {
        if !token.is("__VA_OPT__") {
            kept.push(token);
            continue;
        }
        let mut depth = 0;
        let inside = tokens.by_ref().take_while(|token| {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            depth > 0
        });
        kept.extend(inside.skip(1).filter(|_| rest.is_some_and(|rest| !rest.is_empty())));
    }
    kept
}

fn stringify(tokens: &[Token]) -> String {
    let escaped = |token: &Token| match token.text.starts_with(['"', '\'']) {
        true => token.replaced_by(&token.text.replace('\\', r"\\").replace('"', "\\\"")),
        false => token.clone(),
    };
    format!("\"{}\"", spell(&Vec::from_iter(tokens.iter().map(escaped))))
}

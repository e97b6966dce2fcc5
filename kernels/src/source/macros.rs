//! Defines and expands macros by the rules of C.

use std::collections::HashMap;
use std::rc::Rc;

use super::lex::{Line, Token, spell};

/// How much one walk may expand: each token counts once, and once more for every 16 bytes. A few
/// lines of macros can otherwise fill any memory.
const MOST_TOKENS: usize = 4_000_000;
/// How deeply calls may be nested in each other's arguments.
const MOST_NESTED_CALLS: usize = 200;
/// How many macros may be in the middle of their expansion at once.
const MOST_ACTIVE: usize = 2000;

/// An expansion has exceeded one of the limits.
pub(super) struct TooLarge;

pub(super) struct Macro {
    /// The tokens between the parentheses, if the macro is called like a function.
    head: Option<Vec<Token>>,
    parameters: Vec<Rc<str>>,
    body: Vec<Token>,
}

impl Macro {
    /// Takes the tokens after the macro's name.
    pub fn new(tokens: &[Token]) -> Self {
        let has_head = tokens.first().is_some_and(|next| next.is("(") && !next.follows_space);
        let Some(end) = tokens.iter().position(|token| token.is(")")).filter(|_| has_head) else {
            return Self { head: None, parameters: Vec::new(), body: tokens.to_vec() };
        };
        let names = tokens[1..end].split(|token| token.is(",")).filter_map(<[_]>::first);
        let name_of = |token: &Token| match token.is("...") {
            true => "__VA_ARGS__".into(),
            false => Rc::clone(&token.text),
        };
        let (head, body) = (Some(tokens[1..end].to_vec()), tokens[end + 1..].to_vec());
        Self { head, parameters: names.map(name_of).collect(), body }
    }

    /// The position of the parameter that a token names.
    pub fn parameter(&self, token: &Token) -> Option<usize> {
        self.parameters.iter().position(|name| *name == token.text)
    }

    /// Whether the last parameter takes all remaining arguments.
    fn is_variadic(&self) -> bool {
        self.head.iter().flatten().next_back().is_some_and(|last| last.is("..."))
    }

    /// Whether the definition is standard C99, which every compiler accepts.
    pub fn is_well_formed(&self) -> bool {
        let Self { head, body, .. } = self;
        let has_valid_head = match head {
            None => body.first().is_none_or(|first| first.follows_space),
            Some(head) => head.iter().enumerate().all(|(at, token)| {
                let is_last = at + 1 == head.len();
                let is_name = token.is_identifier() && !token.text.starts_with("__VA_");
                match at % 2 {
                    0 if token.is("...") => is_last,
                    0 => is_name && self.parameter(token) == Some(at / 2),
                    _ => token.is(",") && !is_last,
                }
            }),
        };
        let is_valid = |(at, token): (usize, &Token)| match &*token.text {
            "#" => body.get(at + 1).is_some_and(|next| self.parameter(next).is_some()),
            "##" => at > 0 && body.get(at + 1).is_some_and(|next| !next.is("##")),
            word => !word.starts_with("__VA_") || self.parameter(token).is_some(),
        };
        has_valid_head && body.iter().enumerate().all(is_valid)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.head.as_deref().map(spell) == other.head.as_deref().map(spell)
            && spell(&self.body) == spell(&other.body)
    }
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
    /// The names that the last expansion has looked up.
    pub looked_up: Vec<Rc<str>>,
    /// Whether the last expansion has needed more than the rules that all compilers share. Those
    /// cover calls with the right number of arguments, and the pasting of words into a word.
    pub is_disputed: bool,
}

impl Macros {
    /// Takes a `#define` or an `#undef`. Returns whether it clashes with an earlier definition.
    pub fn obey(&mut self, line: &Line) -> bool {
        let [name, rest @ ..] = &line.tokens[..] else { return false };
        let earlier = self.defined.remove(&name.text);
        if line.directive() == Some("undef") {
            return false;
        }
        let definition = Rc::new(Macro::new(rest));
        self.defined.insert(Rc::clone(&name.text), Rc::clone(&definition));
        earlier.is_some_and(|earlier| !earlier.is_same_as(&definition))
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.defined.contains_key(name)
    }

    /// Expands every macro in the tokens. The operand of `defined` is left as it is.
    pub fn expand(&mut self, tokens: Vec<Token>) -> Result<Vec<Token>, TooLarge> {
        self.active.clear();
        self.looked_up.clear();
        self.is_disputed = false;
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
            let is_in_macro = depth > 0 || !self.active.is_empty();
            self.is_disputed |= token.is_final || (token.is("defined") && is_in_macro);
            if token.is_identifier() && !is_operand && !token.is("defined") {
                self.looked_up.push(Rc::clone(&token.text));
            }
            let definition = self.defined.get(&token.text).filter(|definition| {
                !token.is_final && !is_operand && (definition.head.is_none() || is_called())
            });
            let Some(definition) = definition.cloned() else {
                output.push(token);
                continue;
            };
            if depth > MOST_NESTED_CALLS || self.active.len() > MOST_ACTIVE {
                return Err(TooLarge);
            }
            self.is_disputed |= definition.is_variadic() || !definition.is_well_formed();
            let arguments = self.arguments(&definition, &mut unread);
            let mut body = self.substitute(&definition, &arguments, depth)?;
            if let Some(first) = body.first_mut() {
                first.follows_space = token.follows_space;
            }
            unread.push(None);
            let at_call = |new| Some(Token { line: token.line, ..new });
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
        if definition.head.is_none() {
            return Vec::new();
        }
        let (count, active_before) = (definition.parameters.len(), self.active.len());
        self.next(unread);
        let (mut arguments, mut argument, mut depth) = (Vec::new(), Vec::new(), 0);
        loop {
            let token = self.next(unread);
            self.is_disputed |= token.is_none();
            let Some(token) = token.filter(|token| depth > 0 || !token.is(")")) else { break };
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            let takes_rest = definition.is_variadic() && arguments.len() + 1 == count;
            match token.is(",") && depth == 0 && !takes_rest {
                true => arguments.push(std::mem::take(&mut argument)),
                false => argument.push(token),
            }
        }
        arguments.extend((count > 0 || !argument.is_empty()).then_some(argument));
        // C leaves open what is active if a call goes on after the end of the macro that began it.
        self.is_disputed |= arguments.len() != count || self.active.len() != active_before;
        arguments.resize(count, Vec::new());
        arguments
    }

    /// A macro's body with the arguments in place of the parameters, and `#` and `##` applied.
    fn substitute(
        &mut self,
        definition: &Macro,
        arguments: &[Vec<Token>],
        depth: usize,
    ) -> Result<Vec<Token>, TooLarge> {
        let position = |token: &Token| definition.parameter(token);
        let mut expanded: Vec<Option<Vec<Token>>> = vec![None; arguments.len()];
        let has_rest = match arguments.last().filter(|_| definition.is_variadic()) {
            Some(rest) => {
                let rest = self.expand_nested(rest.clone(), depth + 1)?;
                !expanded[arguments.len() - 1].insert(rest).is_empty()
            }
            None => false,
        };
        let body = with_optional_parts(&definition.body, has_rest);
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
                    self.is_disputed = true;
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
                match (left.is(",") && definition.is_variadic(), operand.is_empty()) {
                    (true, true) => drop(output.pop()),
                    (false, false) => {
                        let right = operand.remove(0);
                        let is_word = right.is_word() && !right.text.contains(['.', '+', '-']);
                        self.is_disputed |= !left.is_word() || !is_word;
                        *left = left.replaced_by(&[&*left.text, &right.text].concat());
                    }
                    _ => {}
                }
            }
            output.extend(operand);
        }
        Ok(output)
    }
}

/// A macro's body, in which each `__VA_OPT__(...)` gives its content only if `has_rest`.
fn with_optional_parts(body: &[Token], has_rest: bool) -> Vec<&Token> {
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
        kept.extend(inside.skip(1).filter(|_| has_rest));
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

//! Cuts a preprocessed text into its functions and its other declarations.

use super::declarator::{Declarator, is_attribute, list};
use crate::source::lex::Token;

const MOST_NAMESPACES: usize = 32;

pub(super) enum Item<'a> {
    Function(Function<'a>),
    /// Any other declaration, without its semicolon.
    Other(&'a [Token]),
}

pub(super) struct Function<'a> {
    /// The name, with its namespaces.
    pub name: String,
    /// The tokens before the name, and those between the parameters and the body.
    pub attributes: [&'a [Token]; 2],
    pub template: Vec<Declarator<'a>>,
    pub parameters: Vec<Declarator<'a>>,
    pub body: &'a [Token],
}

impl<'a> Function<'a> {
    /// Returns `None` unless the braces after `head` are a function's body.
    fn of(head: &'a [Token], body: &'a [Token], scopes: &[&str]) -> Option<Self> {
        let (template, head) = match head {
            [word, rest @ ..] if word.is("template") => list(rest)?,
            _ => (Vec::new(), head),
        };
        let (mut at, mut found) = (1, None);
        while let Some(token) = head.get(at).filter(|token| !token.is("=")) {
            if token.is("(") {
                let (parameters, after) = list(&head[at..])?;
                if !is_attribute(&head[at - 1]) {
                    found = Some((at - 1, parameters, after));
                }
                at = head.len() - after.len();
            } else {
                at += 1;
            }
        }
        let (at, mut parameters, after) = found.filter(|_| at >= head.len())?;
        parameters.retain(|tokens| !matches!(tokens, [only] if only.is("void")));
        let path =
            scopes.iter().filter(|scope| !scope.is_empty()).map(|scope| format!("{scope}::"));
        Some(Self {
            name: String::from_iter(path) + &head[at].text,
            attributes: [&head[..at], after],
            template: template.into_iter().map(Declarator::of).collect(),
            parameters: parameters.into_iter().map(Declarator::of).collect(),
            body,
        })
    }

    pub fn has(&self, attribute: &str) -> bool {
        self.attributes.iter().any(|tokens| tokens.iter().any(|token| token.is(attribute)))
    }
}

pub(super) fn items(tokens: &[Token]) -> Vec<Item<'_>> {
    let (mut items, mut scopes) = (Vec::new(), Vec::new());
    // Where the current declaration starts, and where its first braces do.
    let (mut start, mut opening, mut depth) = (0, None, 0_usize);
    // Braces between round brackets, as in `__launch_bounds__(Block{}.size)`, open no body.
    let mut brackets = 0_usize;
    for (at, token) in tokens.iter().enumerate() {
        match (&*token.text, depth) {
            ("(", 0) => brackets += 1,
            (")", 0) => brackets = brackets.saturating_sub(1),
            ("{" | "}", 0) if brackets > 0 => {}
            ("{", 0)
                if let Some(name) =
                    scope(&tokens[start..at]).filter(|_| scopes.len() < MOST_NAMESPACES) =>
            {
                scopes.push(name);
                start = at + 1;
            }
            ("{", _) => {
                opening.get_or_insert(at);
                depth += 1;
            }
            ("}", 0) => {
                scopes.pop();
                (start, opening) = (at + 1, None);
            }
            ("}", _) => {
                depth -= 1;
                let Some(open) = opening.filter(|_| depth == 0) else { continue };
                if let Some(function) =
                    Function::of(&tokens[start..open], &tokens[open..=at], &scopes)
                {
                    items.push(Item::Function(function));
                    (start, opening) = (at + 1, None);
                } else {
                    // This is no function, so its head need not be read again at each further brace.
                    opening = Some(start);
                }
            }
            (";", 0) => {
                items.push(Item::Other(&tokens[start..at]));
                (start, opening, brackets) = (at + 1, None, 0);
            }
            _ => {}
        }
    }
    items
}

/// The name of the namespace that these tokens open. A block of `extern "C"` has an empty one.
fn scope(head: &[Token]) -> Option<&str> {
    match head {
        [word, name] if word.is("namespace") => Some(&name.text),
        [word] | [word, _] if word.is("namespace") || word.is("extern") => Some(""),
        _ => None,
    }
}

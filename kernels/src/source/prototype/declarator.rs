//! Takes apart lists of parameters, and the declaration of one name.

use crate::source::lex::Token;

/// The words of a declaration that say nothing about the bytes of its type.
const QUALIFIERS: &str = "const volatile restrict global local constant private read_only write_only \
    read_write static extern inline constexpr typedef register shared device grid_constant managed";

pub(super) fn is_qualifier(token: &Token) -> bool {
    QUALIFIERS.split(' ').any(|word| word == token.text.trim_matches('_'))
}

/// Whether a word is followed by parentheses that belong to neither a type nor a name.
pub(super) fn is_attribute(token: &Token) -> bool {
    let text = &*token.text;
    text.starts_with("__attribute")
        || (text.starts_with("__") && text.ends_with("__"))
        || ["alignas", "noexcept"].contains(&text)
}

/// Takes tokens that start with an opening bracket. Returns the items between that and its closing
/// bracket, and the tokens after it.
pub(in crate::source) fn list(tokens: &[Token]) -> Option<(Vec<&[Token]>, &[Token])> {
    let (mut items, mut start, mut open) = (Vec::new(), 1, Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        match &*token.text {
            "(" | "[" | "{" | "<" => open.push(&*token.text),
            ">" | ">>" => (0..token.text.len()).for_each(|_| _ = open.pop_if(|last| *last == "<")),
            // A `<` that is still open here has been a comparison.
            ")" | "]" | "}" => while open.pop() == Some("<") {},
            _ => {}
        }
        if open.is_empty() || (open.len() == 1 && token.is(",")) {
            items.extend(tokens.get(start..at).filter(|item| !item.is_empty()));
            start = at + 1;
        }
        if open.is_empty() {
            return Some((items, &tokens[start..]));
        }
    }
    None
}

/// The declaration of a parameter, a field, a variable or a type's name.
#[derive(Clone, Default)]
pub(in crate::source) struct Declarator<'a> {
    /// The words of the type, and then the name.
    pub words: Vec<&'a str>,
    /// The qualifiers before the first `*`, without their underscores.
    pub qualifiers: Vec<&'a str>,
    pub stars: usize,
    /// The length of each axis of an array, if it is a plain number.
    pub lengths: Vec<Option<usize>>,
    /// The tokens after `=`.
    pub value: &'a [Token],
}

impl<'a> Declarator<'a> {
    pub fn of(mut tokens: &'a [Token]) -> Self {
        let mut found = Self::default();
        while let [token, rest @ ..] = tokens {
            let (inner, after) = match &*token.text {
                "(" | "[" | "{" | "<" => list(tokens).unwrap_or_default(),
                _ => (Vec::new(), rest),
            };
            match &*token.text {
                "=" => return Self { value: rest, ..found },
                "*" => found.stars += 1,
                "[" => found.lengths.push(match inner[..] {
                    [[length]] => length.text.parse().ok(),
                    _ => None,
                }),
                _ if is_qualifier(token) => found
                    .qualifiers
                    .extend((found.stars == 0).then(|| token.text.trim_matches('_'))),
                // A namespace says nothing that the word after it does not.
                _ if is_attribute(token) || rest.first().is_some_and(|next| next.is(":")) => {}
                _ => found.words.extend(token.is_identifier().then_some(&*token.text)),
            }
            tokens = after;
        }
        found
    }

    /// The words of the type, and the name if there is one.
    pub fn type_and_name(&self) -> (&[&'a str], Option<&'a str>) {
        match &self.words[..] {
            [kind @ .., name] if !kind.is_empty() => (kind, Some(name)),
            kind => (kind, None),
        }
    }

    pub fn has(&self, qualifier: &str) -> bool {
        self.qualifiers.contains(&qualifier)
    }
}

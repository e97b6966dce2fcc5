//! Finds the macros that a source leaves to its caller, and the numbers that it fixes itself.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::declarator::{Declarator, is_qualifier};
use super::items::Item;
use super::model::{Constant, ConstantKind};
use super::types::built_in;
use crate::model::language::Language;
use crate::source::known::may_be_the_drivers;
use crate::source::lex::Token;
use crate::source::walk::{Seen, Walk};

/// After these keywords, a name is used and not declared.
const BEFORE_VALUES: &str = "return else case do goto sizeof";
/// The keywords that [`may_be_the_drivers`] does not know.
const KEYWORDS: &str = "for while switch break continue default enum auto using operator this public \
    protected asm override final mutable friend explicit noexcept consteval constinit virtual try catch new delete \
    dim3 event_t";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

pub(super) fn constants(walk: &Walk, items: &[Item], language: Language) -> Vec<Constant> {
    let mut names = Names { language, declared: HashSet::new(), used: IndexMap::new() };
    items.iter().for_each(|item| names.read_item(item));
    let mut found = IndexMap::new();
    for seen in &walk.seen {
        let Seen::Line(file, at) = seen else { continue };
        let (line, beside) = (&file.lines[*at], |at: usize| file.lines.get(at)?.directive());
        match (line.directive(), &line.tokens[..]) {
            (Some("pragma"), [word, count]) if word.is("unroll") && count.is_identifier() => {
                names.used.entry(&count.text).or_default();
            }
            (Some("define"), [name, body @ ..]) => {
                names.declared.insert(&name.text);
                let is_default = beside(at.wrapping_sub(1)) == Some("ifndef")
                    && file.lines[at - 1]
                        .tokens
                        .first()
                        .is_some_and(|tested| tested.is(&name.text))
                    && beside(at + 1) == Some("endif");
                let kind = if is_default { ConstantKind::Number } else { ConstantKind::Fixed };
                if let [number] = body
                    && let Ok(value) = number.text.parse()
                    && !may_be_the_drivers(&name.text)
                {
                    found.insert(&*name.text, (kind, Some(value)));
                }
            }
            _ => {}
        }
    }
    // Any word may come from a namespace whose header is not read, but such words are rarely capitals.
    let opens_namespace = walk.lines().flat_map(|line| &line.tokens).any(|token| token.is("using"));
    for (name, is_type) in names.used {
        let is_known = names.declared.contains(name)
            || may_be_the_drivers(name)
            || is_among(KEYWORDS, name)
            || is_among(BEFORE_VALUES, name)
            || name.ends_with("_t")
            || built_in(&[name], language).is_some();
        let is_sure = !name.contains(char::is_lowercase) || name.contains("_size");
        if !is_known && (is_sure || !(opens_namespace || is_type && language == Language::Cuda)) {
            found.insert(
                name,
                (if is_type { ConstantKind::Type } else { ConstantKind::Number }, None),
            );
        }
    }
    found
        .into_iter()
        .map(|(name, (kind, value))| Constant { name: name.into(), kind, value })
        .collect()
}

/// The names in a text. Scopes are ignored, so a name that is declared anywhere is no macro.
struct Names<'a> {
    language: Language,
    declared: HashSet<&'a str>,
    /// The names that the device's code uses, and whether it uses each as a type.
    used: IndexMap<&'a str, bool>,
}

impl<'a> Names<'a> {
    fn read_item(&mut self, item: &Item<'a>) {
        let is_opencl = self.language == Language::OpenCl;
        match item {
            Item::Other(tokens) => {
                let is_shared = |token: &Token| {
                    is_among("typedef constexpr __constant__ __device__", &token.text)
                };
                self.read(tokens, is_opencl || tokens.iter().any(is_shared))
            }
            Item::Function(function)
                if is_opencl || function.has("__global__") || function.has("__device__") =>
            {
                self.declared.extend(function.template.iter().filter_map(|it| it.words.last()));
                for (kind, name) in function.parameters.iter().map(Declarator::type_and_name) {
                    self.declared.extend(name);
                    if let [word] = kind {
                        self.used.insert(word, true);
                    }
                }
                function
                    .attributes
                    .into_iter()
                    .chain([function.body])
                    .for_each(|tokens| self.read(tokens, true));
            }
            Item::Function(_) => {}
        }
    }

    fn read(&mut self, tokens: &'a [Token], is_on_device: bool) {
        let text = |at: usize| tokens.get(at).map_or("", |token| &*token.text);
        // The last token that is neither a qualifier nor part of a pointer, and whether such a part follows it.
        let (mut before, mut is_pointer, mut is_in_enum) = (None::<&Token>, false, false);
        // How many brackets are open, and how many were at the start of the current declaration.
        let (mut depth, mut declaration) = (0, None);
        for (at, token) in tokens.iter().enumerate() {
            depth +=
                i32::from(is_among("( [", &token.text)) - i32::from(is_among(") ]", &token.text));
            declaration =
                declaration.filter(|start| *start <= depth && !is_among("; { }", &token.text));
            if is_qualifier(token) || token.is("*") || token.is("&") {
                is_pointer |= !token.is_word();
                continue;
            }
            let (previous, next, name) = (text(at.wrapping_sub(1)), text(at + 1), &*token.text);
            is_in_enum = name == "enum" || (is_in_enum && name != "}" && name != ";");
            let follows_type = token.is_identifier()
                && before.is_some_and(|before| match is_pointer {
                    true => built_in(&[&before.text], self.language).is_some(),
                    false => before.is_identifier() && !is_among(BEFORE_VALUES, &before.text),
                });
            let is_variable = is_among("= [ . -> ++ += -=", next)
                || (next == ":" && (text(at + 2) == ":" || is_among("; { }", previous)))
                || (is_in_enum && is_among("{ ,", previous))
                || (previous == "}" && [";", ""].contains(&next))
                || (before.is_some_and(|before| before.is(",")) && declaration == Some(depth));
            if follows_type {
                declaration = Some(depth);
            }
            if follows_type || is_variable {
                self.declared.insert(name);
            }
            let is_member =
                is_among(". ->", previous) || (previous == ":" && text(at.wrapping_sub(2)) == ":");
            if is_on_device
                && token.is_identifier()
                && next != "("
                && !is_member
                && !is_in_attribute(previous, text(at.wrapping_sub(3)))
            {
                let follows_qualifier = tokens.get(at.wrapping_sub(1)).is_some_and(is_qualifier);
                *self.used.entry(name).or_default() |=
                    follows_qualifier || tokens.get(at + 1).is_some_and(Token::is_identifier);
            }
            (before, is_pointer) = (Some(token), false);
        }
    }
}

/// Whether a word is the first in `__attribute__((...))`, given the first and the third token before it.
fn is_in_attribute(previous: &str, third: &str) -> bool {
    previous == "(" && third.starts_with("__attribute")
}

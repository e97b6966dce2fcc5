//! Splits an expression's text into tokens.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::value::Value;

#[derive(Clone, PartialEq)]
pub(super) enum Token<'a> {
    Literal(Value),
    /// An integer that is too large for a [`Value`].
    Wide(u64),
    Name(&'a str),
    /// An operator, a bracket or a keyword.
    Symbol(&'a str),
    End,
}

/// The longer symbols come first, so that `**` is not read as two `*`.
const SYMBOLS: [&str; 24] = [
    "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+", "-", "*", "/", "%", "&", "|", "^", "~",
    "<", ">", "(", ")", "[", "]", ",",
];
const KEYWORDS: [&str; 7] = ["and", "or", "not", "in", "if", "else", "for"];
const HINTS: [(&str, &str); 7] = [
    ("&&", "write `and`, as in Python"),
    ("||", "write `or`, as in Python"),
    ("!", "write `not`, as in Python"),
    ("=", "write `==` to compare"),
    ("?", "write `a if condition else b`, as in Python"),
    ("{", "write a list in square brackets"),
    (":", "slices and lambdas are not supported"),
];

pub(super) fn tokens(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let (token, length) = next_token(rest, first);
        let span = start..start + length;
        tokens.push((token.map_err(|error| error.at(&span))?, span));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

/// The token that `rest` starts with, and its length in bytes.
fn next_token(rest: &str, first: char) -> (Result<Token<'_>>, usize) {
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        let length = number_length(rest);
        return (number(&rest[..length]), length);
    }
    if first.is_alphabetic() || first == '_' {
        let word = &rest[..word_length(rest)];
        let token = match word {
            "True" | "False" => Token::Literal(Value::Bool(word == "True")),
            _ if KEYWORDS.contains(&word) => Token::Symbol(word),
            _ => Token::Name(word),
        };
        return (Ok(token), word.len());
    }
    if first == '"' || first == '\'' {
        return string(rest, first);
    }
    let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol));
    match (symbol, HINTS.into_iter().find(|(habit, _)| rest.starts_with(habit))) {
        (_, Some((habit, hint))) if symbol.is_none_or(|symbol| symbol.len() < habit.len()) => {
            (Err(Error::new(format!("unexpected `{habit}`; {hint}"))), habit.len())
        }
        (Some(symbol), _) => (Ok(Token::Symbol(symbol)), symbol.len()),
        _ => (Err(Error::new(format!("unexpected `{}`", first.escape_debug()))), first.len_utf8()),
    }
}

fn word_length(rest: &str) -> usize {
    rest.find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '.')).unwrap_or(rest.len())
}

fn number_length(rest: &str) -> usize {
    let length = word_length(rest);
    let (word, after) = rest.split_at(length);
    let hexadecimal = word.contains(['x', 'X']);
    if word.ends_with(['e', 'E']) && !hexadecimal && after.starts_with(['+', '-']) {
        length + 1 + word_length(&after[1..])
    } else {
        length
    }
}

fn number(text: &str) -> Result<Token<'_>> {
    let plain = text.replace('_', "").to_ascii_lowercase();
    let (radix, digits) = match plain.get(..2) {
        Some("0x") => (16, &plain[2..]),
        Some("0o") => (8, &plain[2..]),
        Some("0b") => (2, &plain[2..]),
        _ => (10, plain.as_str()),
    };
    if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        let float = plain.parse().map(|x| Token::Literal(Value::Float(x)));
        return float.map_err(|_| Error::new(format!("`{text}` is not a number")));
    }
    match u64::from_str_radix(digits, radix) {
        // C would read a number with a leading zero as octal, and Python refuses it.
        Ok(n) if radix == 10 && n != 0 && digits.starts_with('0') => {
            Err(Error::new(format!("`{text}` has a leading zero; write `{n}`, or `0o` for octal")))
        }
        Ok(n) => Ok(n.try_into().map_or(Token::Wide(n), |n| Token::Literal(Value::Int(n)))),
        Err(_) => Err(Error::new(format!("`{text}` does not fit a 64-bit integer"))),
    }
}

fn string(rest: &str, quote: char) -> (Result<Token<'_>>, usize) {
    let mut text = String::new();
    let mut chars = rest.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        if c == quote {
            return (Ok(Token::Literal(text.as_str().into())), at + 1);
        }
        if c != '\\' {
            text.push(c);
            continue;
        }
        match chars.next() {
            Some((_, 'n')) => text.push('\n'),
            Some((_, 'r')) => text.push('\r'),
            Some((_, 't')) => text.push('\t'),
            Some((_, escaped @ ('\\' | '\'' | '"'))) => text.push(escaped),
            Some((at, other)) => {
                let error = Error::new(format!("the escape `\\{other}` is not supported"));
                return (Err(error), at + other.len_utf8());
            }
            None => break,
        }
    }
    (Err(Error::new(format!("this string lacks its closing {quote}"))), rest.len())
}

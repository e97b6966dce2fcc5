//! Cuts C source into lines of tokens, as a preprocessor does before it obeys any directive.

use std::rc::Rc;
use std::sync::LazyLock;

use regex::bytes::Regex;

pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid")
}

static SPLICE: LazyLock<Regex> = LazyLock::new(|| regex(r"\\[ \t]*\n"));
static COMMENT_OR_LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"//.*|/\*(?s:.*?)(?:\*/|\z)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|include[ \t]*<[^<>\s]*>"#,
    )
});
/// The operators of several characters, the longest first.
const OPERATORS: [&str; 26] = [
    "%:%:", "...", "<<=", ">>=", "??=", "##", "%:", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||",
    "++", "--", "->", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
];

/// A text with its continued lines joined, and its comments replaced by spaces.
pub(super) struct Stripped {
    pub bytes: Vec<u8>,
    /// For each place where two lines were joined, its position in `bytes` and how many bytes have
    /// been removed up to there.
    splices: Vec<(usize, usize)>,
}

impl Stripped {
    pub fn of(text: &str) -> Self {
        let (mut joined, mut splices, mut copied) = (Vec::new(), Vec::new(), 0);
        for splice in SPLICE.find_iter(text.as_bytes()) {
            joined.extend(&text.as_bytes()[copied..splice.start()]);
            copied = splice.end();
            splices.push((joined.len(), copied - joined.len()));
        }
        joined.extend(&text.as_bytes()[copied..]);
        let mut bytes = joined.clone();
        for found in COMMENT_OR_LITERAL.find_iter(&joined) {
            if found.as_bytes()[0] == b'/' {
                bytes[found.range()].fill(b' ');
            }
        }
        Self { bytes, splices }
    }

    /// Where a byte lies in the original text.
    pub fn origin(&self, position: usize) -> usize {
        let before = &self.splices[..self.splices.partition_point(|(at, _)| *at <= position)];
        position + before.last().map_or(0, |(_, removed)| *removed)
    }
}

/// An identifier, a number, a literal or an operator.
#[derive(Clone, Debug)]
pub(super) struct Token {
    pub text: Rc<str>,
    /// The line of the original text, counting from 1.
    pub line: usize,
    pub follows_space: bool,
    /// Whether the token named a macro inside that macro's own expansion. C never expands it then.
    pub is_final: bool,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub fn is_identifier(&self) -> bool {
        self.text.bytes().next().is_some_and(|first| is_in_word(first) && !first.is_ascii_digit())
    }

    /// A token with other text in this token's place.
    pub fn replaced_by(&self, text: &str) -> Self {
        Self { text: text.into(), is_final: false, ..*self }
    }
}

/// The text of tokens, with a space wherever the source had some.
pub(super) fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens {
        text += if token.follows_space && !text.is_empty() { " " } else { "" };
        text += &token.text;
    }
    text
}

/// A line that has tokens.
pub(super) struct Line {
    /// The line of the original text on which this line starts.
    pub number: usize,
    /// The word after the `#`, if the line is a directive.
    directive: Option<Rc<str>>,
    /// The line's tokens, without the `#` and the directive's name.
    pub tokens: Vec<Token>,
    /// For a line that starts a branch of a conditional, the position of the `#elif`, `#else` or
    /// `#endif` that ends the branch.
    pub branch_end: usize,
}

impl Line {
    pub fn directive(&self) -> Option<&str> {
        self.directive.as_deref()
    }

    pub fn starts_first_branch(&self) -> bool {
        matches!(self.directive(), Some("if" | "ifdef" | "ifndef"))
    }

    pub fn starts_later_branch(&self) -> bool {
        matches!(self.directive(), Some("elif" | "elifdef" | "elifndef" | "else"))
    }
}

pub(super) fn lines(text: &str) -> Vec<Line> {
    let stripped = Stripped::of(text);
    let (mut lines, mut tokens) = (Vec::new(), Vec::new());
    let (mut at, mut follows_space, mut line, mut counted) = (0, true, 1, 0);
    while let Some(&first) = stripped.bytes.get(at) {
        if first.is_ascii_whitespace() || first == 0x0b {
            if first == b'\n' {
                lines.extend(line_of(std::mem::take(&mut tokens)));
            }
            (at, follows_space) = (at + 1, true);
            continue;
        }
        let (length, origin) = (token_length(&stripped.bytes[at..]), stripped.origin(at));
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..origin]).count();
        let text = match &*String::from_utf8_lossy(&stripped.bytes[at..at + length]) {
            "%:" | "??=" => "#".into(),
            "%:%:" => "##".into(),
            text => text.into(),
        };
        tokens.push(Token { text, line, follows_space, is_final: false });
        (at, follows_space, counted) = (at + length, false, origin);
    }
    lines.extend(line_of(tokens));
    link_branches(&mut lines);
    lines
}

fn line_of(mut tokens: Vec<Token>) -> Option<Line> {
    let (number, is_directive) = tokens.first().map(|first| (first.line, first.is("#")))?;
    let directive = match is_directive {
        true => Some(tokens.drain(..tokens.len().min(2)).nth(1)?.text),
        false => None,
    };
    Some(Line { number, directive, tokens, branch_end: usize::MAX })
}

fn link_branches(lines: &mut [Line]) {
    let mut open = Vec::new();
    for at in 0..lines.len() {
        if (lines[at].starts_later_branch() || lines[at].directive() == Some("endif"))
            && let Some(start) = open.pop()
        {
            let start: &mut Line = &mut lines[start];
            start.branch_end = at;
        }
        if lines[at].starts_first_branch() || lines[at].starts_later_branch() {
            lines[at].branch_end = lines.len();
            open.push(at);
        }
    }
}

/// Whether a text is free of all that compilers read in different ways or refuse, even in a branch
/// that is not taken: trigraphs, raw strings, digit separators, an open comment, and conditionals
/// that do not nest.
pub(super) fn is_plain(text: &str, lines: &[Line]) -> bool {
    static UNUSUAL: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\?\?[-=/'()!<>]|[\r\x00]|pop_macro"));
    let is_disputed = |[first, second]: &[Token; 2]| {
        let is_number = first.text.starts_with(|c: char| c.is_ascii_digit());
        !second.follows_space
            && ((first.text.ends_with('R') && second.text.starts_with('"'))
                || (is_number && second.text.starts_with('\'')))
    };
    // For each open conditional, whether its `#else` has come.
    let mut open = Vec::new();
    let nests = |line: &Line| match line.directive() {
        _ if line.starts_first_branch() => {
            open.push(false);
            true
        }
        name if line.starts_later_branch() => {
            open.last_mut().is_some_and(|last| !std::mem::replace(last, name == Some("else")))
        }
        Some("endif") => open.pop().is_some(),
        _ => true,
    };
    lines.iter().all(nests)
        && open.is_empty()
        && !UNUSUAL.is_match(text.as_bytes())
        && Stripped::of(&format!("{text}\n\n;")).bytes.ends_with(b";")
        && !lines.iter().any(|line| line.tokens.array_windows().any(is_disputed))
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// The length of the token that `bytes` start with.
fn token_length(bytes: &[u8]) -> usize {
    let until = |ends: &dyn Fn(usize) -> bool| (1..bytes.len()).find(|&at| ends(at));
    let length = match bytes {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => until(&|at| {
            let is_sign = b"+-".contains(&bytes[at]) && b"eEpP".contains(&bytes[at - 1]);
            !(is_in_word(bytes[at]) || bytes[at] == b'.' || is_sign)
        }),
        [first, ..] if is_in_word(*first) => until(&|at| !is_in_word(bytes[at])),
        [b'"' | b'\'', ..] => COMMENT_OR_LITERAL.find(bytes).map(|literal| literal.end()),
        _ => {
            let operator = OPERATORS.iter().find(|text| bytes.starts_with(text.as_bytes()));
            Some(operator.map_or(1, |operator| operator.len()))
        }
    };
    length.unwrap_or(bytes.len())
}

//! Cuts C source into lines of tokens, as a preprocessor does before it obeys any directive.
//!
//! Any bytes give some lines. The result also says whether every compiler is sure to agree.

use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use memchr::{memchr, memchr_iter, memmem};
use regex::bytes::Regex;

pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid")
}

static SPLICE: LazyLock<Regex> = LazyLock::new(|| regex(r"\\[ \t]*\n"));
static FILE_NAME: LazyLock<Regex> = LazyLock::new(|| regex(r#"^(?:"[^"\n]+"|<[^<>\n]+>)"#));
/// Trigraphs, control characters, and splices that are followed by blanks, doubled or last.
static DISPUTED: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\?\?[-=/'()!<>]|[\x00-\x08\x0b-\x1f\x7f]|\\[ \t\\]+\n|\\\n?\z"));
/// The operators of several characters, the longest first.
const OPERATORS: [&str; 26] = [
    "%:%:", "...", "<<=", ">>=", "??=", "##", "%:", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||",
    "++", "--", "->", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
];

/// An identifier, a number, a literal, an operator, or the file name of an include.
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

    /// Whether the token is an identifier or a number.
    pub fn is_word(&self) -> bool {
        self.text.bytes().next().is_some_and(is_in_word)
    }

    pub fn is_identifier(&self) -> bool {
        self.is_word() && !self.text.starts_with(|first: char| first.is_ascii_digit())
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

/// A line that has tokens. Splices and comments may join several lines of the original text.
#[derive(Default)]
pub(super) struct Line {
    /// The line of the original text on which the first token lies.
    pub number: usize,
    /// The line's bytes in the original text, without its end.
    pub span: Range<usize>,
    /// If the line is a directive, the word after the `#`, which may be empty.
    directive: Option<Rc<str>>,
    /// The line's tokens, without the `#` and the directive's name.
    pub tokens: Vec<Token>,
    /// If the line is an include that spells out its file name, the bytes of that token.
    pub file_name: Option<Range<usize>>,
    /// For a line that starts a branch of a conditional, the position of the `#elif`, `#else` or
    /// `#endif` that ends the branch.
    pub branch_end: usize,
    /// Whether the line has a token that is not ordinary C. That matters only if it is compiled.
    pub has_odd_token: bool,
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

    pub fn is_include(&self) -> bool {
        matches!(self.directive(), Some("include" | "include_next" | "import"))
    }

    /// Whether the line is free text, in which only some compilers look for comments.
    pub fn is_message(&self) -> bool {
        matches!(self.directive(), Some("error" | "warning"))
    }

    fn is_empty(&self) -> bool {
        self.directive.is_none() && self.tokens.is_empty()
    }

    fn push(&mut self, token: Token) {
        if self.is_empty() {
            self.number = token.line;
        }
        match self.directive() {
            None if self.is_empty() && token.is("#") => self.directive = Some("".into()),
            Some("") => self.directive = Some(token.text),
            _ => self.tokens.push(token),
        }
    }
}

pub(super) struct Lexed {
    pub lines: Vec<Line>,
    /// Whether every compiler finds the same comments, lines and conditionals in the text.
    pub is_certain: bool,
}

pub(super) fn lex(text: &[u8]) -> Lexed {
    let joined = Joined::of(text);
    let (mut lines, mut line, mut is_certain) =
        (Vec::new(), Line::default(), !DISPUTED.is_match(text));
    let (mut at, mut follows_space, mut number, mut counted) = (0, true, 1, 0);
    while at < joined.bytes.len() {
        let rest = &joined.bytes[at..];
        let line_end = || memchr(b'\n', rest).unwrap_or(rest.len());
        let gap = match rest {
            [b'\n', ..] => {
                line.span.end = joined.origin(at).min(text.len());
                let next = Line { span: line.span.end + 1..0, ..Line::default() };
                lines.extend(Some(std::mem::replace(&mut line, next)).filter(|l| !l.is_empty()));
                1
            }
            [b' ' | b'\t'..=b'\r', ..] => 1,
            [b'/', b'/', ..] => line_end(),
            [b'/', b'*', inside @ ..] => {
                let most = if line.is_message() { line_end() } else { rest.len() - 1 };
                let end = memmem::find(inside, b"*/").map(|end| end + 4).filter(|end| *end <= most);
                is_certain &= end.is_some();
                end.unwrap_or(if line.is_message() { 0 } else { most })
            }
            _ => 0,
        };
        if gap > 0 {
            (at, follows_space) = (at + gap, true);
            continue;
        }
        let file_name = (line.is_include() && line.tokens.is_empty()).then(|| FILE_NAME.find(rest));
        let file_name = file_name.flatten();
        let (bytes, after) =
            rest.split_at(file_name.map_or_else(|| token_length(rest), |n| n.end()));
        let place = joined.origin(at)..joined.origin(at + bytes.len() - 1) + 1;
        is_certain &= !is_disputed(bytes, after, file_name.is_some());
        // A strange byte may hide a directive from some compilers, even in a branch that is not taken.
        let may_hide_directive = match line.directive() {
            Some("") => is_odd(bytes),
            _ => line.is_empty() && !bytes[0].is_ascii(),
        };
        is_certain &= !may_hide_directive;
        line.has_odd_token |= !line.is_message() && (place.len() > bytes.len() || is_odd(bytes));
        number += memchr_iter(b'\n', &text[counted..place.start]).count();
        // A token that is not UTF-8 is odd, so no code key depends on its repaired text.
        let text = match &*String::from_utf8_lossy(bytes) {
            "%:" | "??=" => "#".into(),
            "%:%:" => "##".into(),
            text => text.into(),
        };
        line.push(Token { text, line: number, follows_space, is_final: false });
        (at, follows_space, counted) = (at + bytes.len(), false, place.start);
        line.file_name = line.file_name.or(file_name.map(|_| place));
    }
    is_certain &= link_branches(&mut lines);
    Lexed { lines, is_certain }
}

/// A text with its continued lines joined, and a line end after it.
struct Joined {
    bytes: Vec<u8>,
    /// For each place where two lines were joined, its position in `bytes` and how many bytes have
    /// been removed up to there.
    splices: Vec<(usize, usize)>,
}

impl Joined {
    fn of(text: &[u8]) -> Self {
        let (mut bytes, mut splices, mut copied) = (Vec::new(), Vec::new(), 0);
        for splice in SPLICE.find_iter(text) {
            bytes.extend(&text[copied..splice.start()]);
            copied = splice.end();
            splices.push((bytes.len(), copied - bytes.len()));
        }
        bytes.extend(&text[copied..]);
        bytes.push(b'\n');
        Self { bytes, splices }
    }

    /// Where a byte lies in the original text.
    fn origin(&self, position: usize) -> usize {
        let before = &self.splices[..self.splices.partition_point(|(at, _)| *at <= position)];
        position + before.last().map_or(0, |(_, removed)| *removed)
    }
}

/// Sets where each branch ends. Returns whether the conditionals nest, and are all standard C99.
fn link_branches(lines: &mut [Line]) -> bool {
    let (mut open, mut are_standard) = (Vec::<usize>::new(), true);
    for at in 0..lines.len() {
        let is_end = lines[at].directive() == Some("endif");
        if is_end || lines[at].starts_later_branch() {
            let start = open.pop().inspect(|start| lines[*start].branch_end = at);
            are_standard &=
                start.is_some_and(|start| is_end || lines[start].directive() != Some("else"));
        }
        if lines[at].starts_first_branch() || lines[at].starts_later_branch() {
            lines[at].branch_end = lines.len();
            open.push(at);
        }
        are_standard &= match (lines[at].directive(), &lines[at].tokens[..]) {
            (Some("else" | "endif"), operands) => operands.is_empty(),
            (Some("ifdef" | "ifndef"), [name]) => name.is_identifier(),
            (Some("ifdef" | "ifndef" | "elifdef" | "elifndef"), _) => false,
            _ => true,
        };
    }
    are_standard && open.is_empty()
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
        [b'"' | b'\'', ..] => literal_length(bytes).or_else(|| memchr(b'\n', bytes)),
        _ => {
            let operator = OPERATORS.iter().find(|text| bytes.starts_with(text.as_bytes()));
            Some(operator.map_or(1, |operator| operator.len()))
        }
    };
    length.unwrap_or(bytes.len())
}

/// The length of the literal that `bytes` start with, if it is closed on its line.
fn literal_length(bytes: &[u8]) -> Option<usize> {
    let mut is_escaped = false;
    let mut inside = bytes[1..].iter().take_while(|byte| **byte != b'\n');
    let end = inside.position(|byte| {
        let closes = !is_escaped && *byte == bytes[0];
        is_escaped = !is_escaped && *byte == b'\\';
        closes
    });
    Some(end? + 2)
}

/// Whether compilers differ on where a token ends, so that one may see a comment or a directive
/// where another does not.
fn is_disputed(token: &[u8], after: &[u8], is_file_name: bool) -> bool {
    let has = |part: &str| memmem::find(token, part.as_bytes()).is_some();
    match (token, after) {
        // In a branch that is not taken, a file name is read like any other text.
        ([b'<', ..], _) if is_file_name => ["/*", "//", "'", "\"", "\\"].into_iter().any(has),
        _ if is_file_name => has("\\"),
        ([b'"', ..], _) => literal_length(token).is_none() && has("/*"),
        ([b'\'', ..], _) => has("/*"),
        // A digraph, a raw string and a digit separator.
        ([b'%', b':', ..], _) | ([.., b'R'], [b'"', ..]) => true,
        ([b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..], [b'\'', ..]) => true,
        _ => false,
    }
}

fn is_odd(token: &[u8]) -> bool {
    let is_foreign = |byte: &u8| matches!(byte, b'$' | b'@' | b'`' | b'\\' | 0x80..);
    // Some compilers end the number `0xe+N` before its sign, and so see the name.
    let hides_name = |pair: &[u8]| b"+-".contains(&pair[0]) && !pair[1].is_ascii_digit();
    match token {
        [b'"' | b'\'', ..] => literal_length(token).is_none() || str::from_utf8(token).is_err(),
        [b'0'..=b'9' | b'.', ..] if token.windows(2).any(hides_name) => true,
        _ => token.iter().any(is_foreign),
    }
}

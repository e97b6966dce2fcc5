//! A digest of the code that the compiler sees in a program. Comments, layout, branches that are
//! ruled out, and macros that nothing uses do not change it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use graphrun_cache::Digest;

use super::lex::{self, Line, Token};
use super::live::{LiveCode, LiveLine};
use super::preprocess::may_be_the_drivers;
use crate::model::device::Device;
use crate::model::language::Language;
use crate::model::options::{self, Meaning};
use crate::model::program::Program;

/// The names through which code can see its own position.
const POSITIONS: [&str; 9] = [
    "__LINE__",
    "__FILE__",
    "__FILE_NAME__",
    "__BASE_FILE__",
    "__INCLUDE_LEVEL__",
    "__builtin_LINE",
    "__builtin_COLUMN",
    "source_location",
    "assert",
];
/// The starts of the options that put positions in the code, or turn warnings into errors.
const SENSITIVE_OPTIONS: [&str; 8] = [
    "-g",
    "-G",
    "-lineinfo",
    "--generate-line-info",
    "--device-debug",
    "-nv-line-info",
    "-Werror",
    "--Werror",
];
/// The words that a driver's own macros expand to, without a vector's length.
const KEYWORDS: &str = "bool char uchar short ushort int uint long ulong half float double size_t void \
                        signed unsigned const volatile static inline struct sizeof kernel global local";
/// The pairs of tokens that some language reads as one operator when no space parts them.
const JOINED: [&str; 11] = ["::", "<:", ":>", "<%", "%>", "<<<", ">>>", "<=>", "->*", ".*", "^^"];

/// What makes two programs compile to the same code on one device.
pub struct CodeKey {
    /// Equal digests mean equal code, provided that the driver defines none of `assumed_undefined`.
    pub digest: Digest,
    pub(crate) assumed_undefined: BTreeSet<String>,
    pub(crate) system_headers: Vec<String>,
}

impl CodeKey {
    /// Returns `None` if only the program's exact text is sure to give the same code. The driver
    /// may define the names in `driver_macros`, besides those that look like its own.
    pub fn of(
        program: &Program,
        device: &Device,
        driver_macros: &BTreeSet<String>,
    ) -> Option<Self> {
        let is_sensitive = |option: &Meaning| matches!(option, Meaning::Other(word) if SENSITIVE_OPTIONS.iter().any(|start| word.starts_with(start)));
        let all_options =
            options::meanings(&[&program.options[..], &device.extra_options()].concat());
        if device.is_simulator
            || all_options.iter().any(is_sensitive)
            || program.define_lines().contains('\0')
        {
            return None;
        }
        let code = LiveCode::of(program, device, driver_macros)?;
        let exports = lex::lines(&[&program.entries[..], &program.variables].concat().join(" "));
        let used = Usage::of(&code, &exports);
        if POSITIONS.iter().any(|name| used.words.contains(name) || used.may_paste(name)) {
            return None;
        }
        let (mut text, mut previous) = (String::new(), None);
        for live in &code.lines {
            write_line(&mut text, live, previous, &used);
            previous = Some(live);
        }
        let Program { options, entries, variables, language, .. } = program;
        let is_cuda = *language == Language::Cuda;
        let digest = Digest::of_value(&(
            Digest::of(&text),
            options,
            entries,
            variables,
            is_cuda,
            device.identity(),
        ));
        let LiveCode { assumed_undefined, system_headers, .. } = code;
        Some(Self { digest, assumed_undefined, system_headers })
    }
}

/// The name that a well-formed `#define` or `#undef` is about.
fn macro_of(line: &Line) -> Option<&str> {
    let (name, rest) = line.tokens.split_first()?;
    let is_well_formed = match line.directive()? {
        "undef" => rest.is_empty(),
        "define" => is_well_formed(rest),
        _ => false,
    };
    (is_well_formed && name.is_identifier() && !name.is("defined")).then_some(&name.text)
}

/// Takes the tokens after a macro's name. The compiler refuses a malformed macro even if it is unused.
fn is_well_formed(tokens: &[Token]) -> bool {
    let (mut parameters, mut body) = (Vec::new(), tokens);
    if tokens.first().is_some_and(|next| next.is("(") && !next.follows_space) {
        let Some(end) = tokens.iter().position(|token| token.is(")")) else { return false };
        for parameter in tokens[1..end].split(|token| token.is(",")).filter(|_| end > 1) {
            let has_ended = parameters.contains(&"__VA_ARGS__");
            match parameter {
                [dots] if dots.is("...") && !has_ended => parameters.push("__VA_ARGS__"),
                [name]
                    if name.is_identifier() && !has_ended && !parameters.contains(&&*name.text) =>
                {
                    parameters.push(&name.text)
                }
                _ => return false,
            }
        }
        body = &tokens[end + 1..];
    }
    let is_parameter =
        |token: Option<&Token>| token.is_some_and(|token| parameters.contains(&&*token.text));
    body.iter().enumerate().all(|(at, token)| match &*token.text {
        "#" => is_parameter(body.get(at + 1)),
        "##" => at > 0 && at + 1 < body.len(),
        word => !word.starts_with("__VA_") || is_parameter(Some(token)),
    })
}

/// What a program's text uses, directly or through its macros.
#[derive(Default)]
struct Usage<'a> {
    /// The identifiers and numbers.
    words: HashSet<&'a str>,
    pastes: bool,
    /// Whether a macro may turn tokens into a string, which keeps the spaces between them.
    stringifies: bool,
}

impl<'a> Usage<'a> {
    fn of(code: &'a LiveCode, exports: &'a [Line]) -> Self {
        // A header of the system may use any macro, and in any way.
        let uses_all = !code.system_headers.is_empty();
        let (mut usage, mut unused) =
            (Self { stringifies: uses_all, ..Self::default() }, HashMap::<_, Vec<_>>::new());
        let mut open = Vec::from_iter(exports);
        for line in code.lines.iter().filter_map(LiveLine::line) {
            match macro_of(line).filter(|name| !uses_all && !driver_may_use(name)) {
                Some(name) => unused.entry(name).or_default().push(line),
                None => open.push(line),
            }
        }
        while !open.is_empty() {
            while let Some(line) = open.pop() {
                for Token { text, .. } in &line.tokens {
                    usage.pastes |= &**text == "##";
                    usage.stringifies |= &**text == "#";
                    if text.starts_with(is_in_word) && usage.words.insert(text) {
                        open.extend(unused.remove(&**text).unwrap_or_default());
                    }
                }
            }
            let pasted = unused.extract_if(|name, _| usage.may_paste(name));
            open.extend(pasted.flat_map(|(_, lines)| lines));
        }
        usage
    }

    /// Whether pasting could build this name. Any number may be a part, since it may be the value
    /// of a driver's macro.
    fn may_paste(&self, name: &str) -> bool {
        let is_part = |part: &str| {
            self.words.contains(part) || part.trim_end_matches(['L', 'U']).parse::<u64>().is_ok()
        };
        let mut ends = Vec::from_iter(self.pastes.then_some(0));
        for end in (1..=name.len()).filter(|end| name.is_char_boundary(*end)) {
            if ends.iter().any(|start| is_part(&name[*start..end])) {
                ends.push(end);
            }
        }
        ends.last() == Some(&name.len())
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

fn driver_may_use(name: &str) -> bool {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    may_be_the_drivers(name) || KEYWORDS.split_whitespace().any(|word| word == stem)
}

/// Adds a line's tokens to the text that is hashed, each followed by a line break.
fn write_line(text: &mut String, live: &LiveLine, previous: Option<&LiveLine>, used: &Usage) {
    let LiveLine::Own(file, at) = live else { return text.push_str("\0else\0") };
    let line = &file.lines[*at];
    if macro_of(line).is_some_and(|name| !used.words.contains(name)) {
        return;
    }
    let follows_text = || matches!(previous, Some(LiveLine::Own(own, before)) if own.staged_name == file.staged_name && before + 1 == *at && own.lines[*before].directive().is_none());
    match line.directive() {
        Some(directive) => drop(write!(text, "\0{directive}\0")),
        // A directive between a macro's name and its parenthesis keeps it from being called.
        None if line.tokens[0].is("(") && !follows_text() => text.push('\0'),
        None => {}
    }
    // The space after a macro's name tells its parameters from its body.
    let spaces_count =
        |position| used.stringifies || (position == 1 && line.directive() == Some("define"));
    for (position, token) in line.tokens.iter().enumerate() {
        let is_joined = position > 0 && !token.follows_space;
        if is_joined && (spaces_count(position) || may_be_one(&line.tokens[position - 1], token)) {
            text.push('\r');
        }
        text.push_str(&token.text);
        text.push('\n');
    }
    if line.directive().is_some() {
        text.push('\0');
    }
}

/// Whether a compiler may read two tokens without a space between them as one, such as `L"a"`.
fn may_be_one(first: &Token, second: &Token) -> bool {
    let is_operand =
        |token: &Token| token.text.starts_with(|c| is_in_word(c) || "\"'\\".contains(c));
    (is_operand(first) && is_operand(second))
        || JOINED.iter().any(|pair| {
            pair.strip_prefix(&*first.text)
                .is_some_and(|rest| !rest.is_empty() && second.text.starts_with(rest))
        })
}

#[cfg(test)]
mod tests;

//! Finds the macros that a program's text may use. Nothing is expanded: a macro may be used if its
//! name occurs in the text or in a macro that may be used, or if pasting could build the name.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::known::{UNMODELLED_NAMES, is_unmodelled, known_pragma, may_be_the_drivers};
use super::lex::{Line, Token, lex};
use super::macros::Macro;
use super::walk::Walk;

/// What a program's text uses, directly or through its macros.
#[derive(Default)]
pub(super) struct Usage<'a> {
    /// The definitions of the macros that nothing is known to use.
    unused: HashMap<&'a str, Vec<&'a Line>>,
    /// The lines that are used and that have not been read yet.
    unread: Vec<&'a Line>,
    /// The macros that make a pragma of their argument, as `#define P(x) _Pragma(#x)` does.
    pragma_macros: HashSet<&'a str>,
    /// The identifiers and numbers.
    words: HashSet<Rc<str>>,
    /// The words in the strings of pragmas that are not among `words` yet.
    in_strings: Vec<Rc<str>>,
    pastes: bool,
    /// Whether a macro may turn tokens into a string, which keeps the spaces between them.
    pub stringizes: bool,
    /// Whether the program may use something that graphrun does not model.
    pub is_unmodelled: bool,
    /// Whether a macro is reached only through a pragma's string, or through a name that a driver renames.
    pub has_hidden_use: bool,
}

impl<'a> Usage<'a> {
    /// `exports` name what the host looks up.
    pub fn of(walk: &'a Walk, exports: &'a [Line]) -> Self {
        // A header of the system may use any macro, and in any way.
        let uses_all = !walk.system_headers.is_empty();
        let mut usage = Self { stringizes: uses_all, ..Self::default() };
        usage.unread.extend(exports);
        for line in walk.lines() {
            usage.pragma_macros.extend(pragma_macro(line));
            match macro_of(line).filter(|name| !uses_all && !may_be_the_drivers(name)) {
                Some(name) => usage.unused.entry(name).or_default().push(line),
                None => usage.unread.push(line),
            }
        }
        while !usage.unread.is_empty() {
            while let Some(line) = usage.unread.pop() {
                usage.read(line, false);
            }
            for word in std::mem::take(&mut usage.in_strings) {
                usage.has_hidden_use |= usage.unused.contains_key(&*word);
                usage.add_word(&word);
            }
            let names = usage.unused.keys().copied();
            for name in Vec::from_iter(names.filter(|name| usage.may_paste(name, is_from_driver))) {
                usage.has_hidden_use |= name.contains("_cl_") || name.contains("__");
                usage.add_word(&name.into());
            }
        }
        let risky = UNMODELLED_NAMES.split_ascii_whitespace().chain(["_Pragma"]);
        usage.is_unmodelled |= risky
            .chain(usage.pragma_macros.iter().copied())
            .any(|name| usage.may_paste(name, |_| false));
        usage
    }

    /// Whether a line only defines or undefines a macro that nothing uses.
    pub fn is_idle(&self, line: &Line) -> bool {
        matches!(line.directive(), Some("define" | "undef"))
            && macro_of(line).is_some_and(|name| self.unused.contains_key(name))
    }

    fn add_word(&mut self, word: &Rc<str>) {
        if self.words.insert(Rc::clone(word)) {
            self.unread.extend(self.unused.remove(&**word).unwrap_or_default());
            // NVRTC's macro `__shared__` expands to the attribute `shared`.
            self.unread.extend(self.unused.remove(word.trim_matches('_')).unwrap_or_default());
        }
    }

    fn read(&mut self, line: &Line, is_in_string: bool) {
        let names_a_macro =
            matches!(line.directive(), Some("define" | "undef" | "ifdef" | "ifndef"));
        let is_condition = matches!(line.directive(), Some("if" | "elif"));
        for (at, token) in line.tokens.iter().enumerate() {
            self.pastes |= token.is("##");
            self.stringizes |= token.is("#");
            if !token.is_word() {
                continue;
            }
            match is_in_string {
                true => self.in_strings.push(Rc::clone(&token.text)),
                false => self.add_word(&token.text),
            }
            let before = line.tokens[..at].iter().rev().take(2).find(|token| !token.is("("));
            let is_tested = is_condition && before.is_some_and(|token| token.is("defined"));
            if is_tested || (names_a_macro && at == 0) {
                continue;
            }
            let after = &line.tokens[at + 1..];
            self.is_unmodelled |= match &*token.text {
                "_Pragma" => {
                    pragma_macro(line).is_none() && self.read_pragma_string(after).is_none()
                }
                name if self.pragma_macros.contains(name) => !spells_known_pragma(after, line),
                name => is_unmodelled(name),
            };
        }
    }

    /// Takes the tokens after `_Pragma`, and reads its string, in which compilers expand macros.
    /// Returns `None` unless the string spells a known pragma.
    fn read_pragma_string(&mut self, tokens: &[Token]) -> Option<()> {
        let [open, string, close, ..] = tokens else { return None };
        let text = string.text.strip_prefix('"')?.strip_suffix('"')?.replace("\\\"", "\"");
        let lexed = lex(text.as_bytes());
        let [line] = &lexed.lines[..] else { return None };
        self.read(line, true);
        known_pragma(&line.tokens)?;
        let is_plain = lexed.is_certain && line.directive().is_none() && !line.has_odd_token;
        (is_plain && open.is("(") && close.is(")") && !text.contains('\\')).then_some(())
    }

    /// Whether pasting could build this name from the program's words and from other parts.
    fn may_paste(&self, name: &str, is_other_part: fn(&str) -> bool) -> bool {
        let is_part =
            |part: &str| part != name && (self.words.contains(part) || is_other_part(part));
        let mut ends = Vec::from_iter(self.pastes.then_some(0));
        for end in (1..=name.len()).filter(|end| name.is_char_boundary(*end)) {
            if ends.iter().any(|start| is_part(&name[*start..end])) {
                ends.push(end);
            }
        }
        ends.last() == Some(&name.len())
    }
}

/// Whether a driver's macro may expand to this word. For example, PoCL turns `max` into `_cl_max`.
fn is_from_driver(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_digit()) || may_be_the_drivers(word)
}

/// The name that a well-formed `#define` or `#undef` is about. The compiler refuses a malformed
/// one even if it is unused.
fn macro_of(line: &Line) -> Option<&str> {
    let (name, rest) = line.tokens.split_first()?;
    let is_well_formed = match line.directive()? {
        "undef" => rest.is_empty(),
        "define" => Macro::new(rest).is_well_formed(),
        _ => false,
    };
    (is_well_formed && name.is_identifier() && !name.is("defined")).then_some(&name.text)
}

/// The name of the macro that a line defines, if it has the form `P(x) _Pragma(#x)`.
fn pragma_macro(line: &Line) -> Option<&str> {
    let [name, open, parameter, ..] = &line.tokens[..] else { return None };
    let form = ["(", &parameter.text, ")", "_Pragma", "(", "#", &parameter.text, ")"];
    let has_form = line.tokens[1..].iter().map(|token| &*token.text).eq(form);
    (line.directive() == Some("define") && has_form && !open.follows_space).then_some(&name.text)
}

/// Takes the tokens after the name of a [`pragma_macro`], and the line that they are in.
fn spells_known_pragma(tokens: &[Token], line: &Line) -> bool {
    let Some((open, argument)) = tokens.split_first() else { return false };
    let Some(name) = known_pragma(argument).filter(|_| open.is("(")) else { return false };
    let around = (line.directive() == Some("define")).then(|| Macro::new(&line.tokens[1..]));
    let is_parameter = |word| around.iter().any(|around| around.parameter(word).is_some());
    !name.iter().any(is_parameter) && argument.get(name.len()).is_some_and(|next| !next.is("##"))
}

//! Finds the files that a C source may include, without running the preprocessor. A build's key
//! covers them all, so it is the same for every variant.
//!
//! Conditions are ignored, so the scan may find files that the compiler never reads. That is
//! harmless in a key, but a missing file must never cause an error.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::lex::{Stripped, Token, regex, spell};

/// A file name as a directive spells it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct IncludeName {
    pub name: String,
    /// Whether the name is written as `"name"` rather than `<name>`.
    pub quoted: bool,
}

impl IncludeName {
    /// The name that the tokens after `#include` spell, unless they need expanding first.
    pub(super) fn of(tokens: &[Token]) -> Option<Self> {
        let text = spell(tokens);
        NAME.find(text.as_bytes())
            .filter(|name| name.start() == 0)
            .map(|name| spelled(name.as_bytes()))
    }
}

/// Everything in one source file that may name another file.
#[derive(Debug, Default)]
pub(crate) struct Mentions {
    /// Each literal `#include`, with the byte range of the name and its delimiters.
    pub includes: Vec<(IncludeName, Range<usize>)>,
    /// The names that `__has_include` asks about.
    pub tested: Vec<IncludeName>,
    /// Whether some include takes its name from a macro.
    pub has_macro_include: bool,
    /// Whether there is an `#include_next`, or a `#` spelt as a trigraph. Only the preprocessor
    /// follows those.
    pub has_rare_include: bool,
    /// Whether a macro stands for `__has_include`, so that any condition may name a file.
    pub wraps_has_include: bool,
    /// The text of each `#if` and `#elif`.
    pub conditions: Vec<Vec<u8>>,
    /// The strings and `<names>` in macros.
    pub in_macros: Vec<IncludeName>,
    /// Whether a macro builds a name from tokens, and so could produce any name.
    pub builds_names: bool,
    /// The runs of tokens in macros that look like a path.
    pub paths: Vec<String>,
}

static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^[ \t\x0b\x0c]*(?:#|%:)[ \t]*(\w*)[ \t]*(.*)"));
static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r#""[^"]+"|<[^<>]+>"#));
static BUILT_NAME: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:^|[^#])#[ \t]*\w|%:|<[^<>\s]*[./][^<>\s]*>|[ )]<\w+>"));
static PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"[\w./\x80-\xff-]+\.[A-Za-z]\w*"));

fn names_in(text: &[u8]) -> impl Iterator<Item = IncludeName> {
    NAME.find_iter(text).map(|found| spelled(found.as_bytes()))
}

fn spelled(delimited: &[u8]) -> IncludeName {
    let name = String::from_utf8_lossy(&delimited[1..delimited.len() - 1]).into_owned();
    IncludeName { name, quoted: delimited[0] == b'"' }
}

impl Mentions {
    /// Notes what a macro's text could contribute to a file's name.
    pub fn add_macro(&mut self, text: &[u8]) {
        const HAS_INCLUDE: &[u8] = b"__has_include";
        // A source may define `__has_include` itself, for compilers that lack it. So the word does
        // not count at the start of a definition.
        self.wraps_has_include |=
            text.windows(HAS_INCLUDE.len()).skip(1).any(|word| word == HAS_INCLUDE);
        self.in_macros.extend(names_in(text));
        self.builds_names |= BUILT_NAME.is_match(text);
        let paths = PATH.find_iter(text).map(|path| String::from_utf8_lossy(path.as_bytes()));
        self.paths.extend(paths.map(String::from));
    }
}

pub(crate) fn scan(text: &str) -> Mentions {
    let stripped = Stripped::of(text);
    let has_rare_include = text.contains("include_next") || text.contains("??=");
    let mut mentions = Mentions { has_rare_include, ..Mentions::default() };
    for directive in DIRECTIVE.captures_iter(&stripped.bytes) {
        let Some(rest) = directive.get(2) else { continue };
        match &directive[1] {
            b"include" | b"import" => {
                match NAME.find(rest.as_bytes()).filter(|name| name.start() == 0) {
                    Some(name) => {
                        let (first, last) = (rest.start(), rest.start() + name.end() - 1);
                        let place = stripped.origin(first)..stripped.origin(last) + 1;
                        mentions.includes.push((spelled(name.as_bytes()), place));
                    }
                    None => {
                        mentions.has_macro_include = true;
                        mentions.add_macro(rest.as_bytes());
                    }
                }
            }
            b"define" => {
                mentions.add_macro(rest.as_bytes());
            }
            b"if" | b"elif" => {
                mentions.conditions.push(rest.as_bytes().into());
                for operand in has_include_operands(rest.as_bytes()) {
                    if operand.starts_with(['"', '<']) {
                        mentions.tested.extend(names_in(operand.as_bytes()).take(1));
                    } else {
                        mentions.has_macro_include = true;
                        mentions.add_macro(operand.as_bytes());
                    }
                }
            }
            _ => {}
        }
    }
    mentions
}

/// What follows each `__has_include(`.
fn has_include_operands(text: &[u8]) -> impl Iterator<Item = &str> {
    let pieces = str::from_utf8(text).unwrap_or_default().split("__has_include").skip(1);
    pieces.filter_map(|piece| Some(piece.trim_start().strip_prefix('(')?.trim_start()))
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;

    use super::*;
    use crate::fuzz::fuzz;
    use crate::source::kernels::{KernelHead, heads};

    fn included(text: &str) -> Vec<String> {
        scan(text).includes.into_iter().map(|(_, place)| text[place].to_owned()).collect()
    }

    #[test]
    fn comments_hide_includes_and_strings_hide_comments() {
        let text = "// #include \"a.h\"\n/*\n#include \"b.h\"\n*/\nchar *s = \"/*\";\n \
                    # /* */ include \\\n <c.h> // it's \"d.h\"\n#if 0\ndon't\n#include\"é.h\"\n#endif";
        assert_eq!(included(text), ["<c.h>", "\"é.h\""]);
    }

    #[test]
    fn computed_includes_are_noticed() {
        let mentions = scan("#define H \"a.h\"\n#define J(a, b) a##b\n#include H\n");
        assert!(mentions.has_macro_include && !mentions.builds_names);
        assert_eq!(mentions.in_macros, [IncludeName { name: "a.h".into(), quoted: true }]);
        assert!(scan("#define S(x) #x").builds_names);
        assert_eq!(scan("#if A < 2 && __has_include(<b.h>)").tested[0].name, "b.h");
        assert!(!scan("#if defined(__has_include)").has_macro_include);
    }

    #[test]
    fn any_text_gives_places_that_can_be_cut() {
        let pieces = "#include |#define |#if __has_include(|#if 0\n|\n#endif|\n#else|%:|\"|<|>|é|\n|\n#|\\|\\\n|/*|*/|//|'|a|.h| |kernel |(|)|{|;|\0";
        let pieces: Vec<_> = pieces.split('|').collect();
        fuzz(3000, |random| {
            let text: String = (0..32).map(|_| *pieces.choose(random).unwrap()).collect();
            let places: Vec<_> = scan(&text).includes.into_iter().map(|(_, place)| place).collect();
            assert!(places.windows(2).all(|pair| pair[0].end <= pair[1].start), "{text:?}");
            for name in included(&text) {
                assert!(name.starts_with(['"', '<']) && name.ends_with(['"', '>']), "{text:?}");
            }
            for KernelHead { name, line, .. } in heads(&text) {
                assert!(
                    text.split('\n')
                        .nth(line - 1)
                        .unwrap()
                        .contains(&name[..name.ceil_char_boundary(1)]),
                    "{text:?}"
                );
            }
        });
    }
}

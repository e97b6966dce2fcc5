//! Finds the files that a source may include under any defines. A build's key covers them all, so
//! it is the same for every variant.
//!
//! Conditions are ignored, so this may find files that the compiler never reads. That is
//! harmless in a key, but a missing file must never cause an error.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::lex::{Token, lex, regex, spell};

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
    /// Whether there is an `#include_next`, which only a walk follows.
    pub has_include_next: bool,
    /// Whether a macro stands for `__has_include`, so that any condition may name a file.
    pub wraps_has_include: bool,
    /// The text of each `#if` and `#elif`.
    pub conditions: Vec<String>,
    /// The strings and `<names>` in macros.
    pub in_macros: Vec<IncludeName>,
    /// Whether a macro builds a name from tokens, and so could produce any name.
    pub builds_names: bool,
    /// The runs of tokens in macros that look like a path.
    pub paths: Vec<String>,
}

static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r#""[^"]+"|<[^<>]+>"#));
static BUILT_NAME: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:^|[^#])#[ \t]*\w|<[^<>\s]*[./][^<>\s]*>|[ )]<\w+>"));
static PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"[\w./\x80-\xff-]+\.[A-Za-z]\w*"));

fn names_in(text: &str) -> impl Iterator<Item = IncludeName> {
    NAME.find_iter(text.as_bytes()).map(|found| spelled(found.as_bytes()))
}

fn spelled(delimited: &[u8]) -> IncludeName {
    let name = String::from_utf8_lossy(&delimited[1..delimited.len() - 1]).into_owned();
    IncludeName { name, quoted: delimited[0] == b'"' }
}

impl Mentions {
    pub fn of(text: &[u8]) -> Self {
        let mut mentions = Self::default();
        for line in lex(text).lines.iter().filter(|line| line.directive().is_some()) {
            let operands = spell(&line.tokens);
            match (line.directive().unwrap_or_default(), line.file_name.clone()) {
                ("include_next", _) => mentions.has_include_next = true,
                (_, Some(place)) => {
                    mentions.includes.push((spelled(line.tokens[0].text.as_bytes()), place));
                }
                _ if line.is_include() => mentions.add_computed(&operands),
                ("define", _) => mentions.add_macro(&operands),
                ("if" | "elif", _) => {
                    for asked in has_include_operands(&operands) {
                        match asked.starts_with(['"', '<']) {
                            true => mentions.tested.extend(names_in(asked).take(1)),
                            false => mentions.add_computed(asked),
                        }
                    }
                    mentions.conditions.push(operands);
                }
                _ => {}
            }
        }
        mentions
    }

    /// Notes a text that names a file once its macros are expanded.
    pub fn add_computed(&mut self, text: &str) {
        self.has_macro_include = true;
        self.add_macro(text);
    }

    /// Notes what a macro's text could contribute to a file's name.
    pub fn add_macro(&mut self, text: &str) {
        // A source may define `__has_include` itself, for compilers that lack it. So the word does
        // not count at the start of a definition.
        self.wraps_has_include |= text.rfind("__has_include").is_some_and(|at| at > 0);
        self.in_macros.extend(names_in(text));
        self.builds_names |= BUILT_NAME.is_match(text.as_bytes());
        self.paths.extend(PATH.find_iter(text.as_bytes()).map(|path| text[path.range()].into()));
    }
}

/// What follows each `__has_include(`.
fn has_include_operands(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split("__has_include").skip(1);
    pieces.filter_map(|piece| Some(piece.trim_start().strip_prefix('(')?.trim_start()))
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;

    use super::*;
    use crate::fuzz::fuzz;
    use crate::source::kernels::{KernelHead, heads};

    fn mentions_in(text: &str) -> Mentions {
        Mentions::of(text.as_bytes())
    }

    fn included(text: &str) -> Vec<String> {
        mentions_in(text).includes.into_iter().map(|(_, place)| text[place].to_owned()).collect()
    }

    #[test]
    fn comments_hide_includes_and_strings_hide_comments() {
        let text = "// #include \"a.h\"\n/*\n#include \"b.h\"\n*/\nchar *s = \"/*\";\n \
                    # /* */ include \\\n <c.h> // it's \"d.h\"\n#if 0\ndon't\n#include\"é.h\"\n#endif";
        assert_eq!(included(text), ["<c.h>", "\"é.h\""]);
    }

    #[test]
    fn computed_includes_are_noticed() {
        let mentions = mentions_in("#define H \"a.h\"\n#define J(a, b) a##b\n#include H\n");
        assert!(mentions.has_macro_include && !mentions.builds_names);
        assert_eq!(mentions.in_macros, [IncludeName { name: "a.h".into(), quoted: true }]);
        assert!(mentions_in("#define S(x) #x").builds_names);
        assert_eq!(mentions_in("#if A < 2 && __has_include(<b.h>)").tested[0].name, "b.h");
        assert!(!mentions_in("#if defined(__has_include)").has_macro_include);
    }

    #[test]
    fn any_text_gives_places_that_can_be_cut() {
        let pieces = "#include |#define |#if __has_include(|#if 0\n|\n#endif|\n#else|%:|\"|<|>|é|\n|\n#|\\|\\\n|/*|*/|//|'|a|.h| |kernel |(|)|{|;|\0";
        let pieces: Vec<_> = pieces.split('|').collect();
        fuzz(3000, |random| {
            let text: String = (0..32).map(|_| *pieces.choose(random).unwrap()).collect();
            let places: Vec<_> =
                mentions_in(&text).includes.into_iter().map(|(_, place)| place).collect();
            assert!(places.windows(2).all(|pair| pair[0].end <= pair[1].start), "{text:?}");
            for name in included(&text) {
                assert!(name.starts_with(['"', '<']) && name.ends_with(['"', '>']), "{text:?}");
            }
            for KernelHead { name, line, .. } in heads(text.as_bytes()) {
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

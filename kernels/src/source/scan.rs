//! Finds the files that a C source mentions, without running the preprocessor.
//!
//! Conditions are ignored, so the result is a superset: good for a key, never a reason for an error.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// A file name as a directive spells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Spelled {
    pub name: String,
    /// `"name"` rather than `<name>`.
    pub quoted: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Mentions {
    /// Each literal `#include`, with the place of the name and its delimiters.
    pub includes: Vec<(Spelled, Range<usize>)>,
    /// Names asked about with `__has_include`.
    pub probed: Vec<Spelled>,
    /// Whether a macro gives the name of an include.
    pub computes: bool,
    /// Whatever looks like a file name in a macro's body.
    pub in_macros: Vec<Spelled>,
    /// Whether a macro turns tokens into a string, and so could spell any name.
    pub stringifies: bool,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid")
}

static COMMENT_OR_LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"//(?:\\\n|[^\n])*|/\*(?s:.*?)(?:\*/|\z)|\\\n|"(?:\\(?s:.)|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?"#,
    )
});
static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^[ \t\x0c]*#[ \t]*(include|define|if|elif)\b[ \t]*(.*)"));
static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r#""[^"]+"|<[^<>]+>"#));
static STRINGIFY: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:^|[^#])#[ \t]*\w"));

/// The text with comments and line continuations blanked, so that positions stay.
pub(crate) fn without_comments(text: &str) -> Vec<u8> {
    let mut bare = text.as_bytes().to_vec();
    for found in COMMENT_OR_LITERAL.find_iter(text.as_bytes()) {
        if matches!(found.as_bytes()[0], b'/' | b'\\') {
            bare[found.range()].fill(b' ');
        }
    }
    bare
}

/// Every `"name"` and `<name>` in some text.
pub(crate) fn names_in(text: &[u8]) -> impl Iterator<Item = Spelled> {
    NAME.find_iter(text).map(|found| spelled(found.as_bytes()))
}

fn spelled(delimited: &[u8]) -> Spelled {
    let name = String::from_utf8_lossy(&delimited[1..delimited.len() - 1]).into_owned();
    Spelled { name, quoted: delimited[0] == b'"' }
}

pub(crate) fn scan(text: &str) -> Mentions {
    let bare = without_comments(text);
    let mut mentions = Mentions::default();
    for directive in DIRECTIVE.captures_iter(&bare) {
        let Some(rest) = directive.get(2) else { continue };
        match &directive[1] {
            b"include" => match NAME.find(rest.as_bytes()).filter(|name| name.start() == 0) {
                Some(name) => {
                    let place = rest.start()..rest.start() + name.end();
                    mentions.includes.push((spelled(name.as_bytes()), place));
                }
                None => {
                    mentions.computes = true;
                    mentions.in_macros.extend(names_in(rest.as_bytes()));
                }
            },
            b"define" => {
                mentions.in_macros.extend(names_in(rest.as_bytes()));
                mentions.stringifies |= STRINGIFY.is_match(rest.as_bytes());
            }
            _ => {
                let condition = String::from_utf8_lossy(rest.as_bytes());
                for operand in condition.split("__has_include").skip(1) {
                    let operand = operand.trim_start_matches([' ', '\t', '(']);
                    mentions.computes |= !operand.starts_with(['"', '<']);
                    mentions.probed.extend(names_in(operand.as_bytes()).take(1));
                }
            }
        }
    }
    mentions
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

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
        assert!(mentions.computes && !mentions.stringifies);
        assert_eq!(mentions.in_macros, [Spelled { name: "a.h".into(), quoted: true }]);
        assert!(scan("#define S(x) #x").stringifies);
        assert_eq!(scan("#if A < 2 && __has_include(<b.h>)").probed[0].name, "b.h");
    }

    #[test]
    fn any_text_gives_places_that_can_be_cut() {
        let pieces = [
            "#include ",
            "#define ",
            "#if __has_include(",
            "\"",
            "<",
            ">",
            "é",
            "\n",
            "\\",
            "/*",
            "*/",
            "//",
            "'",
            "a",
        ];
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..3000 {
            let text: String =
                (0..24).map(|_| pieces[random.random_range(0..pieces.len())]).collect();
            for name in included(&text) {
                assert!(name.starts_with(['"', '<']) && name.ends_with(['"', '>']), "{text:?}");
            }
        }
    }
}

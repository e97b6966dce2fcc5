//! Finds the files that a C source mentions and the kernels that it defines, without running the
//! preprocessor.
//!
//! Conditions are ignored, so the scan may find files that the compiler never reads. That is
//! harmless in a key, but a missing file must never cause an error.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// A file name as a directive spells it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct IncludeName {
    pub name: String,
    /// Whether the name is written as `"name"` rather than `<name>`.
    pub quoted: bool,
}

/// Everything in one source file that may name another file.
#[derive(Debug, Default)]
pub(crate) struct Mentions {
    /// Each literal `#include`, with the byte range of the name and its delimiters.
    pub includes: Vec<(IncludeName, Range<usize>)>,
    /// The names that `__has_include` asks about.
    pub probed: Vec<IncludeName>,
    /// Whether some include takes its name from a macro.
    pub computes: bool,
    /// Whether a macro stands for `__has_include`, so that any condition may name a file.
    pub wraps_probe: bool,
    /// The text of each `#if` and `#elif`.
    pub conditions: Vec<Vec<u8>>,
    /// The strings and `<names>` in macros.
    pub in_macros: Vec<IncludeName>,
    /// Whether a macro builds a name from tokens, and so could produce any name.
    pub assembles: bool,
    /// The runs of tokens in macros that look like a path.
    pub paths: Vec<String>,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid")
}

static SPLICE: LazyLock<Regex> = LazyLock::new(|| regex(r"\\[ \t]*\n"));
static COMMENT_OR_LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"//.*|/\*(?s:.*?)(?:\*/|\z)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|include[ \t]*<[^<>\s]*>"#,
    )
});
static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^[ \t\x0b\x0c]*(?:#|%:)[ \t]*(\w*)[ \t]*(.*)"));
static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r#""[^"]+"|<[^<>]+>"#));
static ASSEMBLY: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:^|[^#])#[ \t]*\w|%:|<[^<>\s]*[./][^<>\s]*>|[ )]<\w+>"));
static PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"[\w./\x80-\xff-]+\.[A-Za-z]\w*"));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| regex(r#""(?:\\.|[^"\\\n])*"?|\w+|\S"#));

/// A text as the preprocessor sees it: continued lines joined, and comments blanked.
struct Stripped {
    bytes: Vec<u8>,
    /// For each joined line, its position in `bytes` and how many bytes have been removed up to
    /// there.
    joints: Vec<(usize, usize)>,
}

impl Stripped {
    fn of(text: &str) -> Self {
        let (mut joined, mut joints, mut copied) = (Vec::new(), Vec::new(), 0);
        for splice in SPLICE.find_iter(text.as_bytes()) {
            joined.extend(&text.as_bytes()[copied..splice.start()]);
            copied = splice.end();
            joints.push((joined.len(), copied - joined.len()));
        }
        joined.extend(&text.as_bytes()[copied..]);
        let mut bytes = joined.clone();
        for found in COMMENT_OR_LITERAL.find_iter(&joined) {
            if found.as_bytes()[0] == b'/' {
                bytes[found.range()].fill(b' ');
            }
        }
        Self { bytes, joints }
    }

    /// Where a byte lies in the original text.
    fn origin(&self, position: usize) -> usize {
        let before = &self.joints[..self.joints.partition_point(|(at, _)| *at <= position)];
        position + before.last().map_or(0, |(_, gone)| *gone)
    }
}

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
        const PROBE: &[u8] = b"__has_include";
        // A source may define `__has_include` itself, for compilers that lack it. So the word does
        // not count at the start of a definition.
        self.wraps_probe |= text.windows(PROBE.len()).skip(1).any(|word| word == PROBE);
        self.in_macros.extend(names_in(text));
        self.assembles |= ASSEMBLY.is_match(text);
        let paths = PATH.find_iter(text).map(|path| String::from_utf8_lossy(path.as_bytes()));
        self.paths.extend(paths.map(String::from));
    }
}

pub(crate) fn scan(text: &str) -> Mentions {
    let stripped = Stripped::of(text);
    let mut mentions = Mentions::default();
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
                        mentions.computes = true;
                        mentions.add_macro(rest.as_bytes());
                    }
                }
            }
            b"define" => {
                mentions.add_macro(rest.as_bytes());
            }
            b"if" | b"elif" => {
                mentions.conditions.push(rest.as_bytes().into());
                for operand in after_probes(rest.as_bytes()) {
                    if operand.starts_with(['"', '<']) {
                        mentions.probed.extend(names_in(operand.as_bytes()).take(1));
                    } else {
                        mentions.computes = true;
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
fn after_probes(text: &[u8]) -> impl Iterator<Item = &str> {
    let pieces = str::from_utf8(text).unwrap_or_default().split("__has_include").skip(1);
    pieces.filter_map(|piece| Some(piece.trim_start().strip_prefix('(')?.trim_start()))
}

/// The name and line of each kernel that a text defines under a literal name, except under `#if 0`.
pub(crate) fn kernels(text: &str) -> Vec<(String, usize)> {
    let stripped = Stripped::of(text);
    let code = live_code(&stripped.bytes);
    let (mut found, mut depth, mut line, mut counted) = (Vec::new(), 0_usize, 1, 0);
    // A kernel's name is the last word before a parenthesis between its keyword and its body,
    // attributes aside.
    let (mut in_head, mut previous, mut name) = (false, None::<regex::bytes::Match>, None);
    for token in TOKEN.find_iter(&code) {
        match token.as_bytes() {
            b"kernel" | b"__kernel" => (in_head, depth, name) = (true, 0, None),
            b"(" => {
                let is_name =
                    |word: &regex::bytes::Match| !word.as_bytes().starts_with(b"__attribute");
                if depth == 0 {
                    name = previous.filter(is_name).or(name);
                }
                depth += 1;
            }
            b")" => depth = depth.saturating_sub(1),
            b";" | b"=" if depth == 0 => in_head = false,
            // Each branch of an `#if` may open the parameter list again, so the depth of
            // parentheses is not checked here.
            b"{" if std::mem::take(&mut in_head) => found.extend(name.take()),
            _ => {}
        }
        previous = Some(token);
    }
    let is_word =
        |name: &regex::bytes::Match| matches!(name.as_bytes()[0], b'_' | b'a'..=b'z' | b'A'..=b'Z');
    let with_line = |name: regex::bytes::Match| {
        let start = stripped.origin(name.start());
        line += text.as_bytes()[counted..start].iter().filter(|byte| **byte == b'\n').count();
        counted = start;
        (String::from_utf8_lossy(name.as_bytes()).into_owned(), line)
    };
    found.into_iter().filter(is_word).map(with_line).collect()
}

/// Replaces directives, and whatever is under `#if 0`, with spaces.
fn live_code(stripped: &[u8]) -> Vec<u8> {
    let mut code = stripped.to_vec();
    // Where the current `#if 0` began, and how many conditions are open inside it.
    let mut dead: Option<(usize, usize)> = None;
    for directive in DIRECTIVE.captures_iter(stripped) {
        let whole = directive.get_match().range();
        code[whole.clone()].fill(b' ');
        if let Some((start, open)) = &mut dead {
            match (&directive[1], *open) {
                (b"if" | b"ifdef" | b"ifndef", _) => *open += 1,
                (b"endif", 1..) => *open -= 1,
                (b"endif" | b"else" | b"elif", 0) => {
                    code[*start..whole.start].fill(b' ');
                    dead = None;
                }
                _ => {}
            }
        }
        if matches!(&directive[1], b"if" | b"elif") && directive[2].trim_ascii() == b"0" {
            dead = dead.or(Some((whole.end, 0)));
        }
    }
    code
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;

    use super::*;
    use crate::fuzz::fuzz;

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
        assert!(mentions.computes && !mentions.assembles);
        assert_eq!(mentions.in_macros, [IncludeName { name: "a.h".into(), quoted: true }]);
        assert!(scan("#define S(x) #x").assembles);
        assert_eq!(scan("#if A < 2 && __has_include(<b.h>)").probed[0].name, "b.h");
        assert!(!scan("#if defined(__has_include)").computes);
    }

    #[test]
    fn kernels_are_found_however_they_are_declared() {
        let text = r#"__kernel void plain(int a) {}
kernel __attribute__((reqd_work_group_size(1, 1, 1))) void
before(IMAGE(src)) {}
__kernel void __attribute__((vec_type_hint(float))) between() { printf("__kernel void no() {"); }
__kernel GROUP(64) void by_macro() __attribute__((noinline)) {}
__kernel void declared(int a);
void helper() {} // __kernel void commented() {}
#define MAKE(name) __kernel void name() \
    {}
#if 0
#ifdef A
#endif
__kernel void dead() {}
#else
__kernel void live(int a
#ifdef B
    , int b)
#else
    )
#endif
{}
#endif"#;
        let expected = [("plain", 1), ("before", 3), ("between", 4), ("by_macro", 5), ("live", 15)];
        assert_eq!(kernels(text), expected.map(|(name, line)| (name.to_owned(), line)));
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
            for (name, line) in kernels(&text) {
                assert!(text.split('\n').nth(line - 1).unwrap().contains(&name[..1]), "{text:?}");
            }
        });
    }
}

//! Finds the declarations that a type depends on. Most variants of a kernel declare its types
//! alike, so the compiler has to be asked about each type only once.

use std::collections::{BTreeSet, HashSet};

use graphrun_cache::Digest;

use super::lex::Token;
use super::usage::Usage;
use super::walk::GuessedWalks;
use crate::model::device::Device;
use crate::model::options::{self, Meaning};
use crate::model::program::Program;
use crate::model::type_layout::TypeLayout;

/// With more walks than this, asking the compiler about each variant is the cheaper way.
const MOST_WALKS: usize = 16;
/// The words that unrelated declarations have in common, besides the names of built-in types.
const KEYWORDS: [&str; 13] = [
    "typedef",
    "struct",
    "union",
    "enum",
    "const",
    "static",
    "constant",
    "__constant",
    "signed",
    "unsigned",
    "sizeof",
    "__attribute__",
    "aligned",
];

impl Program {
    /// For each type's name, a digest that is equal in two programs only if the type is the same in
    /// both, on this device.
    pub(crate) fn type_digests(&self, names: &[String], device: &Device) -> Vec<Digest> {
        let mut walks = GuessedWalks::new(self, device);
        let (mut texts, mut is_in_doubt) = (vec![Vec::new(); names.len()], false);
        for walk in walks.by_ref().take(MOST_WALKS) {
            // A macro inside the string of `_Pragma("pack(N)")` stays unexpanded here.
            let hides_packing = |token: &Token| token.text.starts_with("\"pack");
            let tokens = walk.expanded().ok().filter(|tokens| {
                !tokens.iter().any(hides_packing) && !Usage::of(&walk, &[]).is_unmodelled
            });
            let Some(tokens) = tokens else {
                is_in_doubt = true;
                break;
            };
            let declarations = declarations(&tokens);
            for (name, texts) in names.iter().zip(&mut texts) {
                texts.push((walk.guessed.clone(), needed_for(name, &declarations)));
            }
        }
        // The defines among the options have had their effect on the text.
        let mut options = options::meanings(&self.options);
        options.retain(|option| !matches!(option, Meaning::Define(..)));
        let whole = (is_in_doubt || !walks.are_complete()).then(|| self.fingerprint());
        let digest = |(name, texts)| Digest::of_value(&(name, texts, &options, whole));
        names.iter().zip(texts).map(digest).collect()
    }
}

/// Cuts a preprocessed text into its outermost declarations, and leaves out the functions.
fn declarations(tokens: &[Token]) -> Vec<&[Token]> {
    let (mut found, mut start, mut depth, mut is_function) = (Vec::new(), 0, 0_usize, false);
    for (at, token) in tokens.iter().enumerate() {
        let head = &tokens[start..at];
        match &*token.text {
            "{" => {
                if depth == 0 {
                    is_function = is_function_head(head);
                }
                depth += 1;
            }
            "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth == 0 && (token.is(";") || is_function) {
            let whole = &tokens[start..=at];
            if !std::mem::take(&mut is_function) || sets_packing(whole) {
                found.push(whole);
            }
            start = at + 1;
        }
    }
    found
}

/// Whether the braces after these tokens are a function's body. In doubt they are not, which only
/// makes more text count.
fn is_function_head(head: &[Token]) -> bool {
    let mut depth = 0;
    let mut outside_parentheses = head.iter().filter(|token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0
    });
    head.last().is_some_and(|last| last.is(")"))
        && !outside_parentheses
            .any(|token| matches!(&*token.text, "struct" | "union" | "enum" | "="))
}

fn sets_packing(tokens: &[Token]) -> bool {
    tokens.windows(2).any(|pair| pair[0].is("#pragma") && pair[1].is("pack"))
}

/// The text of the declarations that mention a type, or mention anything that those mention.
fn needed_for(type_name: &str, declarations: &[&[Token]]) -> Vec<String> {
    let is_own = |word: &&str| !KEYWORDS.contains(word) && TypeLayout::built_in(word).is_none();
    let mut words: HashSet<_> = type_name.split(' ').filter(is_own).collect();
    let mut needed = BTreeSet::new();
    let mut count = None;
    while count.replace(needed.len()) != Some(needed.len()) {
        for (position, tokens) in declarations.iter().enumerate().rev() {
            let mut identifiers = tokens.iter().filter(|t| t.is_identifier()).map(|t| &*t.text);
            let all = identifiers.clone();
            if (identifiers.any(|word| words.contains(word)) || sets_packing(tokens))
                && needed.insert(position)
            {
                words.extend(all.filter(is_own));
            }
        }
    }
    let tokens = needed.into_iter().flat_map(|position| declarations[position]);
    tokens.map(|token| token.text.to_string()).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::source::Source;

    /// Whether the digest of the type `T` changes with the define `V`.
    fn follows_v(text: &str) -> bool {
        let [two, four] = ["2", "4"].map(|value| {
            let source = Arc::new(Source::of_text("k.cl", text));
            let program = Program::new(source, Vec::new(), vec![("V".into(), value.into())]);
            program.type_digests(&["T".into()], &Device::typical_gpu())
        });
        two != four
    }

    #[test]
    fn a_digest_changes_with_all_that_shapes_the_type_and_little_else() {
        for text in [
            "#define J_(a, b) a##b\n#define J(a, b) J_(a, b)\ntypedef J(float, V) U; typedef U T;",
            "enum { N = V }; typedef struct __attribute__((packed)) { int a[N]; } T;",
            "typedef struct S T; void f() {} struct S { int a[V]; };",
            "#pragma pack(V)\nvoid f() {}\ntypedef struct { char a; long b; } T;",
            "#ifdef __AMD__\ntypedef struct { int a[V]; } T;\n#else\ntypedef int T;\n#endif",
            "#if __OPENCL_VERSION__ > V * 100\ntypedef long T;\n#else\ntypedef int T;\n#endif",
            "_Pragma(\"pack(V)\") typedef struct { char a; long b; } T;",
            "#pragma pop_macro(\"A\")\ntypedef int T;",
        ] {
            assert!(follows_v(text), "{text}");
        }
        let unrelated = "typedef float T; typedef float U[V]; T f(T a[V]) { return V; }\n\
                         kernel __attribute__((reqd_work_group_size(V, 1, 1))) void k(T a) {}";
        assert!(!follows_v(unrelated));
    }
}

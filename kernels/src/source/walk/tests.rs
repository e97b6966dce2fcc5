//! Compares the walker with the system's on random macros and conditions.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;
use crate::fuzz::{Random, fuzz};
use crate::model::source::Source;
use crate::source::code_key::CodeKey;
use crate::source::tests::preprocessed;

fn program(text: &str) -> Program {
    Program::new(Arc::new(Source::of_text("k.cl", text)), Vec::new(), Vec::new())
}

/// The text of each guessed walk, without spaces, and whether the walks are complete.
fn walks(text: &str) -> (Vec<String>, bool) {
    let (program, device) = (program(text), Device::typical_gpu());
    let mut walks = GuessedWalks::new(&program, &device);
    let expanded = Vec::from_iter(walks.by_ref().take(8).map(|walk| walk.expanded().ok()));
    let is_complete = walks.are_complete() && expanded.iter().all(Option::is_some);
    let spelled = |tokens: Option<Vec<Token>>| spell(&tokens.unwrap_or_default()).replace(' ', "");
    (expanded.into_iter().map(spelled).collect(), is_complete)
}

fn text(random: &mut Random, words: &[&str], depth: usize) -> String {
    let piece = |random: &mut Random| match random.random_range(0..if depth == 0 { 1 } else { 5 }) {
        0 | 1 => words.choose(random).unwrap().to_string(),
        2 => format!("F({})", text(random, words, depth - 1)),
        3 => format!("G({}, {})", text(random, words, depth - 1), text(random, words, depth - 1)),
        _ => {
            format!("V({}, 1, {})", text(random, words, depth - 1), text(random, words, depth - 1))
        }
    };
    Vec::from_iter((0..random.random_range(0..3)).map(|_| piece(random))).join(" ")
}

fn expression(random: &mut Random, depth: usize) -> String {
    let operand = |random: &mut Random| expression(random, depth - 1);
    let leaves = ["0", "1", "3u", "0x10", "017", "'a'", "N", "NONE", "defined N", "defined(NONE)"];
    let operators = ["+", "-", "*", "<", ">=", "==", "!=", "&", "|", "^", "&&", "||"];
    match random.random_range(0..if depth == 0 { 1 } else { 7 }) {
        0 => leaves.choose(random).unwrap().to_string(),
        1 => format!("{} {}", ["!", "-", "~"].choose(random).unwrap(), operand(random)),
        2 => format!("({} ? {} : {})", operand(random), operand(random), operand(random)),
        3 => format!("({} {})", operand(random), ["/ 2", "% 3", ">> 1"].choose(random).unwrap()),
        _ => {
            format!("{} {} {}", operand(random), operators.choose(random).unwrap(), operand(random))
        }
    }
}

#[test]
fn random_macros_and_conditions_give_what_the_c_compiler_gives() {
    let compared = std::cell::Cell::new(0);
    fuzz(150, |random| {
        let mut source = String::from("#define N (2 - 5)\n");
        for (head, special) in [
            ("A", &["A ## B"][..]),
            ("B", &[]),
            ("F(x)", &["x", "#x", "x ## B"]),
            ("G(x, y)", &["x", "y", "x ## y", "x ## y ## x"]),
            ("V(x, ...)", &["x", "__VA_ARGS__", "#__VA_ARGS__", "__VA_OPT__(some)"]),
        ] {
            let words = [special, special, &["A", "B", "F", "z"]].concat();
            source += &format!("#define {head} {} w\n", text(random, &words, 1));
        }
        for _ in 0..4 {
            let [first, second] = [(); 2].map(|()| expression(random, 3));
            let [a, b, c] = [(); 3].map(|()| text(random, &["A", "B", "F", "z", "7"], 2));
            source +=
                &format!("#if {first}\n1 {a};\n#elif {second}\n2 {b};\n#else\n{c};\n#endif\n");
        }
        if let Some(expected) = preprocessed(".".as_ref(), &[], &source) {
            assert_eq!(walks(&source).0, [expected.concat()], "{source}");
            compared.set(compared.get() + 1);
        }
    });
    assert!(compared.get() >= 75, "{}", compared.get());
}

#[test]
fn a_call_may_span_directives() {
    let text = "#define F(x) [x]\n#define A 1\nA F(\n#undef A\n#define A 2\n#if A\nA\n#endif\n)";
    assert_eq!(walks(text).0, ["1[2]"]);
}

#[test]
fn each_guess_about_the_driver_gets_a_walk() {
    let text = "#ifndef _GUARD\n#define _GUARD\n#ifdef __A\na\n#if __B > 1\nb\n#endif\n#endif\n\
                #ifndef __A\nn\n#endif\n#if defined(cl_khr_fp64) || __C\nd\n#endif\n#endif";
    assert_eq!(walks(text), (vec!["nd".into(), "ad".into(), "abd".into()], true));
}

#[test]
fn endless_macros_and_broken_text_end_the_walk() {
    let doubling: String = (0..40).map(|n| format!("#define A{n} A{0} A{0}\n", n + 1)).collect();
    assert!(!walks(&(doubling + "A0")).1);
    assert!(!walks(&format!("#define F(x) x\n{}{}", "F(".repeat(999), ")".repeat(999))).1);
    assert_eq!(walks(&format!("#if {}\n#endif", "(".repeat(9999))).0.len(), 2);
    assert!(!walks(&"#if 1\n".repeat(99_999)).1);
    let pieces = "\n#define F(|\n#define A |\n#if |\n#else|\n#endif|\n#elif |\n#include |\n#|\n|\\\n\
                  |F|A|x|(|)|,|#|##|...|_Pragma(|\n#define|\n#pragma |__VA_OPT__|defined |__has_include|\"|'|<|>|é|0x|/|0|?|/*";
    let pieces: Vec<_> = pieces.split('|').collect();
    fuzz(3000, |random| {
        let text: String = (0..32).map(|_| *pieces.choose(random).unwrap()).collect();
        assert!(!walks(&text).0.is_empty());
        CodeKey::of(&program(&text), &Device::typical_gpu(), &BTreeSet::new());
    });
}

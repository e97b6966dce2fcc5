//! Compares the preprocessor with the system's on random macros and conditions.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;
use crate::fuzz::{Random, fuzz};
use crate::model::source::Source;
use crate::source::tests::preprocessed;

fn program(text: &str) -> Program {
    Program::new(Arc::new(Source::of_text("k.cl", text)), Vec::new(), Vec::new())
}

/// The text of each pass, without spaces, and whether the passes are complete.
fn passes(text: &str) -> (Vec<String>, bool) {
    let program = program(text);
    let device = Device::typical_gpu();
    let mut passes = Preprocessor::new(&program, &device, Reading::Everything).passes();
    let texts = passes.by_ref().take(8).map(|pass| spell(&pass.tokens).replace(' ', "")).collect();
    (texts, passes.are_complete())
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
        for (head, own) in [
            ("A", &["A ## B"][..]),
            ("B", &[]),
            ("F(x)", &["x", "#x", "x ## B"]),
            ("G(x, y)", &["x", "y", "x ## y", "x ## y ## x"]),
            ("V(x, ...)", &["x", "__VA_ARGS__", "#__VA_ARGS__", "__VA_OPT__(some)"]),
        ] {
            let words = [own, own, &["A", "B", "F", "z"]].concat();
            source += &format!("#define {head} {} w\n", text(random, &words, 1));
        }
        for _ in 0..4 {
            let [first, second] = [(); 2].map(|()| expression(random, 3));
            let [a, b, c] = [(); 3].map(|()| text(random, &["A", "B", "F", "z", "7"], 2));
            source +=
                &format!("#if {first}\n1 {a};\n#elif {second}\n2 {b};\n#else\n{c};\n#endif\n");
        }
        if let Some(expected) = preprocessed(".".as_ref(), &[], &source) {
            assert_eq!(passes(&source), (vec![expected.concat()], true), "{source}");
            compared.set(compared.get() + 1);
        }
    });
    assert!(compared.get() >= 75, "{}", compared.get());
}

#[test]
fn a_call_may_span_directives() {
    let text = "#define F(x) [x]\n#define A 1\nA F(\n#undef A\n#define A 2\n#if A\nA\n#endif\n)";
    assert_eq!(passes(text).0, ["1[2]"]);
}

#[test]
fn each_guess_about_the_driver_gets_a_pass() {
    let text = "#ifndef _GUARD\n#define _GUARD\n#ifdef __A\na\n#if __B > 1\nb\n#endif\n#endif\n\
                #ifndef __A\nn\n#endif\n#if defined(cl_khr_fp64) || __C\nd\n#endif\n#endif";
    assert_eq!(passes(text), (vec!["nd".into(), "ad".into(), "abd".into()], true));
}

#[test]
fn endless_macros_and_broken_text_end_the_pass() {
    let doubling: String = (0..40).map(|n| format!("#define A{n} A{0} A{0}\n", n + 1)).collect();
    assert!(!passes(&(doubling + "A0")).1);
    assert!(!passes(&format!("#define F(x) x\n{}{}", "F(".repeat(999), ")".repeat(999))).1);
    assert_eq!(passes(&format!("#if {}\n#endif", "(".repeat(9999))).0.len(), 2);
    let pieces = "\n#define F(|\n#define A |\n#if |\n#else|\n#endif|\n#elif |\n#include |\n#|\n|\\\n\
                  |F|A|x|(|)|,|#|##|...|__VA_OPT__|defined |__has_include|\"|'|<|>|é|0x|/|0|?|/*";
    let pieces: Vec<_> = pieces.split('|').collect();
    fuzz(3000, |random| {
        let text: String = (0..32).map(|_| *pieces.choose(random).unwrap()).collect();
        assert!(!passes(&text).0.is_empty());
    });
}

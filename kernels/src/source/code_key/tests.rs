//! Whenever two programs have equal keys, the system's preprocessor must give equal tokens for them,
//! under every setting of the driver's macros.

use std::path::Path;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;
use crate::fuzz::{Random, fuzz};
use crate::model::source::Source;
use crate::source::bundled::{BUNDLED, WithBundled};
use crate::source::disk::Disk;
use crate::source::tests::preprocessed;

const DRIVERS: [&str; 4] =
    ["", "#define __A 1\n", "#define cl_b 2\n", "#define __A 2\n#define cl_b 1\n"];

fn program(text: &str) -> Program {
    Program::new(Arc::new(Source::of_text("k.cl", text)), Vec::new(), Vec::new())
}

fn key(text: &str) -> Option<Digest> {
    Some(CodeKey::of(&program(text), &Device::typical_gpu(), &BTreeSet::new())?.digest)
}

/// The real tokens under each driver, or `None` where the preprocessor refuses the text.
fn real_tokens(text: &str) -> Vec<Option<Vec<String>>> {
    let under = |driver| {
        let lines =
            lex::lines(&preprocessed(".".as_ref(), &[], &format!("{driver}{text}\n"))?.join(" "));
        Some(
            lines
                .iter()
                .flat_map(|line| &line.tokens)
                .map(|token| token.text.to_string())
                .collect(),
        )
    };
    DRIVERS.map(under).into()
}

/// Returns whether the keys are equal, and then requires equal tokens.
#[track_caller]
fn compare(before: &str, after: &str) -> bool {
    let are_equal = key(before).is_some() && key(before) == key(after);
    assert!(!are_equal || real_tokens(before) == real_tokens(after), "{before}\n-----\n{after}");
    are_equal
}

fn words(random: &mut Random, choices: &str, most: usize) -> String {
    let choices = Vec::from_iter(choices.split('|'));
    let count = random.random_range(1..=most);
    let gaps = ["", " ", " ", " ", "/**/", "\\\n", "/*\n*/"];
    (0..count)
        .flat_map(|_| [*choices.choose(random).unwrap(), *gaps.choose(random).unwrap()])
        .collect()
}

fn lines(random: &mut Random, depth: usize) -> Vec<String> {
    const TEXT: &str =
        "A|B|A1|A2|x|1|+|-|F(A)|F(x + 1)|JOIN(A, B)|JOIN(A, __A)|TEXT(B)|TEXT(x + 1)|(x)|F";
    let condition = |random: &mut Random| {
        let operands = [
            "A",
            "B",
            "A1",
            "0",
            "1",
            "__A",
            "defined(B)",
            "defined cl_b",
            "JOIN(A, B)",
            "JOIN(A, __A)",
        ];
        let [left, right] = [(); 2].map(|()| operands.choose(random).unwrap());
        format!("{left} {} {right}", ["&&", "||", "==", ">"].choose(random).unwrap())
    };
    let name = ["A", "B", "A1", "A2", "AB", "UNUSED"].choose(random).unwrap();
    match random.random_range(0..if depth == 0 { 8 } else { 12 }) {
        0..=2 => vec![format!(
            "#undef {name}\n#define {name} {}",
            words(random, "0|1|2|1|B|A1|__A|0 ||| 1", 1)
        )],
        3 => vec![format!("#undef F\n#define F(x) {}", words(random, "x|#x|x ## 1|A", 1))],
        4 => vec![format!("#undef {name}")],
        5 => vec![format!("#pragma {}", words(random, "unroll|A", 2))],
        6 | 7 => vec![words(random, TEXT, 3)],
        kind => {
            let block =
                |random: &mut Random| [lines(random, depth - 1), lines(random, depth - 1)].concat();
            let first = match kind {
                8 => format!("#ifndef {}", [name, "__A"].choose(random).unwrap()),
                _ => format!("#if {}", condition(random)),
            };
            let second = format!("#elif {}", condition(random));
            [
                vec![first],
                block(random),
                vec![second],
                block(random),
                vec!["#else".into()],
                block(random),
                vec!["#endif".into()],
            ]
            .concat()
        }
    }
}

/// Deletes, adds or changes one line.
fn edited(random: &mut Random, text: &str) -> String {
    let mut all = Vec::from_iter(text.lines().map(String::from));
    let at = random.random_range(0..all.len());
    match random.random_range(0..6) {
        0 => drop(all.remove(at)),
        1 => all.insert(at, lines(random, 1).join("\n")),
        2 => all[at] = all[at].replacen(' ', "", 1),
        3 => all[at] = all[at].replace('1', "2"),
        4 => all[at] += [" // c", " \\", " /*", " x"].choose(random).unwrap(),
        _ => all[at] = all[at].replace('(', " ( ").replace('A', "B"),
    }
    all.join("\n")
}

#[test]
fn a_condition_that_the_compiler_refuses_counts() {
    let with = |condition: &str| format!("#if {condition}\n#endif\nx");
    for refused in ["1 || UNKNOWN(1)", "0 && 1.5", "1 / 0 || 1"] {
        assert!(!compare("x", &with(refused)), "{refused}");
    }
    for accepted in ["0 && 1 / 0", "1 ? 1 : 1 % 0", "1 || __has_feature(a)"] {
        assert_eq!(key("x"), key(&with(accepted)), "{accepted}");
    }
}

#[test]
fn equal_keys_mean_equal_tokens_in_generated_sources() {
    const HELPERS: &str = "#define PASTE(a, b) a ## b\n#define JOIN(a, b) PASTE(a, b)\n\
                           #define QUOTE(a) #a\n#define TEXT(a) QUOTE(a)\n";
    let (equal, different) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    fuzz(120, |random| {
        let body = Vec::from_iter((0..5).flat_map(|_| lines(random, 2))).join("\n");
        let (before, after) =
            (format!("{HELPERS}{body}"), format!("{HELPERS}{}", edited(random, &body)));
        if before != after {
            let count = if compare(&before, &after) { &equal } else { &different };
            count.set(count.get() + 1);
        }
    });
    assert!(equal.get() >= 20 && different.get() >= 20, "{equal:?} {different:?}");
}

#[test]
fn equal_keys_mean_equal_tokens_in_the_library_and_the_corpus() {
    let mut paths = Vec::from_iter(
        ["gemm.cl", "softmax.cl", "dilate.cl"].map(|name| Path::new(BUNDLED).join(name)),
    );
    let mut folders =
        Vec::from_iter(std::env::var_os("GRAPHRUN_CORPUS").map(std::path::PathBuf::from));
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() { &mut folders } else { &mut paths }.push(path);
        }
    }
    paths.retain(|path| Language::of_file(path).is_some());
    paths.sort();
    let texts = Vec::from_iter(paths.iter().map(|path| {
        let source =
            Source::gather(path, &[BUNDLED.into()], &[], &WithBundled(Some(&Disk))).unwrap();
        let program = Program::new(Arc::new(source), Vec::new(), Vec::new());
        let text = program.standalone_text(&Device::typical_gpu()).replace("#error", "error");
        Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("#include")))
            .join("\n")
    }));
    let equal = std::cell::Cell::new(0);
    fuzz(60, |random| {
        let text = texts.choose(random).unwrap();
        equal.set(equal.get() + usize::from(compare(text, &edited(random, text))));
    });
    assert!(equal.get() >= 10, "{equal:?}");
}

#[test]
fn what_the_compiler_never_sees_does_not_count() {
    let plain = "#define V 2\n#define N 4\nint a=N;";
    for same in [
        "// c\n#define N 4 /* four */\nint a\n  = N ;",
        "#define V 3\n#define N 4\n#if V == 2\nwrong\n#else\nint a = N;\n#endif",
        "#ifndef _GUARD\n#define UNUSED(x) #x\n#endif\n#define N 4\nint a = N;"
            .replace("_GUARD", "GUARD")
            .as_str(),
    ] {
        assert!(compare(plain, same), "{same}");
    }
}

#[test]
fn what_the_compiler_may_see_counts() {
    for (before, after) in [
        ("#ifdef cl_khr_fp64\na\n#endif", "#ifdef cl_khr_fp64\nb\n#endif"),
        (
            "#ifdef __A\n#define U 1 || 1\n#endif\n#if 0 && U\na\n#endif",
            "#ifdef __A\n#define U 1 || 1\n#endif\n#if 0 && U\nb\n#endif",
        ),
        ("#define J(a) a ## 1\n#define x1 1\nJ(x)", "#define J(a) a ## 1\n#define x1 2\nJ(x)"),
        ("#define S(a) #a\nS(a+b)", "#define S(a) #a\nS(a + b)"),
        ("#define F(x) 1\nF(2)", "#define F (x) 1\nF(2)"),
        ("__LINE__", "\n__LINE__"),
        ("a::b", "a: :b"),
        ("a", "a /*"),
        ("a", "a\n#if 0"),
        ("a", "#define F(x) #y\na"),
        ("#include <cub/cub.cuh>", "#define CUB_DEBUG\n#include <cub/cub.cuh>"),
    ] {
        assert!(!compare(before, after), "{after}");
    }
}

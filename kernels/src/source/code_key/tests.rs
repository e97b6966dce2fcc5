//! Whenever two programs have equal keys, real compilers must make the same of them. The judges are
//! clang, whose tokens and code are compared, and NVRTC, whose PTX is.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::{env, fs};

use anyhow::Result;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use walkdir::WalkDir;

use super::*;
use crate::backend::cuda::nvrtc::Nvrtc;
use crate::fuzz::{Random, fuzz};
use crate::model::language::Language;
use crate::model::source::Source;
use crate::source::bundled::{BUNDLED, SOURCES, WithBundled};
use crate::source::disk::Disk;
use crate::source::files::SourceFiles;
use crate::source::lex::regex;
use crate::source::stage::NESTING;
use crate::source::tests::preprocessed;

/// Constants for the names that are no macros, so that most programs compile. An option may have
/// defined some of the names already.
const DECLARATIONS: &str = "enum { A = 11, B, A1, A2, A0x1, AB, BA, AA, BB, A_cl_mix, Amix, \
    _cl_mix, mix_, renamed, __A, cl_b, x, F, UNUSED,\n\
    #ifndef N\nN,\n#endif\n#ifndef V\nV,\n#endif\n#ifndef OWN\nOWN,\n#endif\n};\n";
/// The macros of some made-up drivers.
const DRIVERS: [&str; 4] = [
    "",
    "#define __A 1\n#define renamed _cl_mix\n",
    "#define cl_b 2\n#define OWN 1\n#define __A 0x1\n",
    "#define __A 0 || 1\n#define cl_b\n#define renamed _cl_mix\n#define OWN 2\n",
];

static NVRTC: LazyLock<Option<Nvrtc>> = LazyLock::new(|| {
    let Some(folder) = env::var_os("GRAPHRUN_TEST_PYTHON") else {
        assert!(env::var_os("GRAPHRUN_TEST_ALL").is_none(), "GRAPHRUN_TEST_PYTHON is not set");
        let reason = "NOT RUN: NVRTC as a judge of code keys: GRAPHRUN_TEST_PYTHON is not set";
        return writeln!(std::io::stderr(), "{reason}").ok().and(None);
    };
    let mut files = WalkDir::new(folder).into_iter().flatten();
    let nvrtc = files.find(|file| file.file_name() == "libnvrtc.so.13").unwrap().into_path();
    Some(Nvrtc::open(&nvrtc).unwrap())
});

/// A main file, the header `h.h`, and defines as lines of `NAME=value`. A define that starts with
/// `-D` is an option.
#[derive(Clone, PartialEq)]
struct Sample([Vec<u8>; 3]);

impl SourceFiles for Sample {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        Ok(["k.cl", "h.h"].iter().position(|name| path == *name).map(|at| self.0[at].clone()))
    }

    fn nearby(&self, _: &Path) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

impl Sample {
    /// A program whose kernel has this body.
    fn of(body: impl AsRef<[u8]>) -> Self {
        Self([[b"KERNEL {\n", body.as_ref(), b"\n}\n"].concat(), Vec::new(), Vec::new()])
    }

    fn program(&self) -> Program {
        let source = Arc::new(Source::gather("k.cl".as_ref(), &[], &[], self).unwrap());
        let lines = String::from_utf8_lossy(&self.0[2]);
        let (options, defines): (Vec<_>, Vec<_>) = lines.lines().partition(|l| l.starts_with("-D"));
        let defines = defines.iter().filter_map(|line| line.split_once('='));
        let defines = defines.map(|(name, value)| (name.into(), value.into())).collect();
        Program::new(source, options.into_iter().map(String::from).collect(), defines)
    }

    fn key(&self) -> Option<Digest> {
        let driver_macros = ["OWN", "renamed", "KERNEL"].map(String::from).into();
        Some(CodeKey::of(&self.program(), &Device::typical_gpu(), &driver_macros)?.digest)
    }

    /// clang's tokens, clang's code and NVRTC's code, each unless the compiler refuses the program.
    fn verdict(&self, driver: &str) -> [Option<String>; 3] {
        static LAYOUT: LazyLock<regex::bytes::Regex> =
            LazyLock::new(|| regex(r"(?s)\t(?: \[[A-Z].*?)?\tLoc=<[^\n]*"));
        let (program, folder) = (self.program(), tempfile::tempdir().unwrap());
        let stage = folder.path().join("stage");
        program.source.stage(&stage).unwrap();
        let include = format!("-I{}", stage.join(NESTING).display());
        let options = [&program.options[..], &[include]].concat();
        let Ok(text) = program.text() else { return Default::default() };
        let text = |head: &str| format!("{DECLARATIONS}#define KERNEL {head}\n{driver}{text}");
        fs::write(folder.path().join("k.cl"), text("kernel void k(global int *y)")).unwrap();
        let clang = |action: &str| {
            let mut command = Command::new("clang");
            command.args(["-cc1", "-w", action, "-o-", "k.cl"]).args(&options).current_dir(&folder);
            let output = command.output().expect("clang is installed");
            let all = [output.stdout, output.stderr].concat();
            output
                .status
                .success()
                .then(|| LAYOUT.replace_all(&all, b"").escape_ascii().to_string())
        };
        let nvrtc = NVRTC.as_ref().and_then(|nvrtc| {
            let options = [&options[..], &["--no-cache".into()]].concat();
            let output = nvrtc.compile(&text("__global__ void k(volatile int *y)"), &options, &[]);
            Some(output.unwrap().ptx).filter(|ptx| !ptx.is_empty())
        });
        [clang("-dump-tokens"), clang("-emit-llvm"), nvrtc]
    }

    fn show(&self) -> String {
        self.0.each_ref().map(|part| String::from_utf8_lossy(part)).join("\n-----\n")
    }
}

/// One of the choices, which have `¦` between them.
fn pick<'a>(random: &mut Random, choices: &'a str) -> &'a str {
    Vec::from_iter(choices.split('¦')).choose(random).unwrap()
}

const NAMES: &str = "A¦A¦B¦B¦N¦V¦A1¦A2¦AB¦A0x1¦A_cl_mix¦Amix¦UNUSED";
const HELPERS: &str = "#define PASTE(a, b) a ## b\n#define JOIN(a, b) PASTE(a, b)\n\
    #define QUOTE(a) #a\n#define TEXT(a) QUOTE(a)\n#define PRAGMA(a) _Pragma(#a)\n\
    #define UNROLL(n) PRAGMA(unroll n)\n#define DO(a) PRAGMA(a)\n#define EMPTY\n\
    #define FIRST(a, ...) a\n#define THIRD(a, b, c, ...) c\n\
    #define COUNT(...) THIRD(0 , ## __VA_ARGS__, 2, 1, 0)\n#define HAS_B defined(B)\n";
/// What may stand between two tokens, or in the middle of one.
const GAPS: &str = " ¦ ¦\t¦\n¦/**/¦/* A */¦/*\n*/¦ // B\n¦\\\n¦\n#\n¦\n#if 0\nA\n#endif\n¦\n#undef UNUSED\n\
    ¦\n#include \"h.h\"\n¦/*¦*/¦//¦'¦\"¦\\¦\\ \n¦??/\n¦\x0c¦é¦/* é */";
/// Lines on which compilers differ, or that do more than they seem to.
const TRAPS: &str = "#warning tables/*.txt¦#warning don't¦#if 0\n#error a/*b\n#endif¦/* the end */\
    ¦#if 0\ndon't /* it's\n#endif¦#if 0\n\"/*\n#endif¦#if 0\n#include <a/*b>\n#endif¦// a \\¦// a ??/\
    ¦// a \\ ¦#pragma push_macro(\"A\")¦#pragma pop_macro(\"A\")¦_Pragma(\"push_macro(\\\"A\\\")\")\
    ¦DO(JOIN(pop_, macro)(\"A\"))¦PRAGMA(push_macro(\"B\"))¦PRAGMA(pop_macro(\"B\"))¦#pragma mark /*\
    ¦#pragma GCC poison UNUSED¦#pragma clang diagnostic error \"-Wundef\"¦#pragma once¦#line 7¦# 9\
    ¦%:define A 3¦??=define B 3¦y<:1:> = 2;¦y[1] = sizeof(R\"(\" /* )\");¦y[1] = 1'000; /* ' */\
    ¦y[1] = __LINE__;¦y[1] = JOIN(__LI, NE__);¦y[1] = __COUNTER__;¦#if __COUNTER__ || 1\n#endif\
    ¦y[1] = __builtin_COLUMN();¦#if __has_include(\"h.h\")\ny[1] = 1;\n#endif¦#include_next \"h.h\"\
    ¦#if 0\n#elifdef A\ny[1] = 1;\n#endif¦#define UNUSED(a, a)¦#define UNUSED(a) #b¦#define UNUSED ##\
    ¦#define UNUSED(a...) a¦#define UNUSED+1¦#define defined¦#define and 1¦#undef A B¦#define __LINE__ 1\
    ¦#undef H\n#define H \"h.h\"\n#include H¦#include TEXT(h.h)¦#if 1\n#else A\n#endif¦#if 1\n#elif\n#endif";

fn operand(random: &mut Random, is_condition: bool) -> String {
    let name = pick(random, NAMES);
    let forms = match (random.random_range(0..12), is_condition) {
        (0..5, _) => "@",
        (5..7, _) => "0¦1¦2¦3u¦0x1¦010¦-1¦(@)¦!@",
        (7..10, true) => "defined(@)¦defined @¦defined(cl_b)¦defined OWN¦__A¦OWN¦F(@)¦JOIN(A, @)",
        (7..10, false) => {
            "F(@)¦F (@)¦JOIN(A, @)¦JOIN(A, 1)¦JOIN(A, renamed)¦JOIN(A, __A)¦FIRST(@, 1)"
        }
        (_, true) => {
            "SOME(EMPTY)¦SOME(@)¦COUNT()¦COUNT(EMPTY)¦FIRST(@)¦HAS_B¦'a'¦'\\377'¦L'a'¦1lul¦0b1¦~0u¦1 / @\
             ¦0xffffffffffffffff¦9223372036854775807 + 1¦1 << 63¦-1 >> 1¦(@ ? -1 : 0u)¦true¦not -1¦EMPTY\
             ¦JOIN(A, renamed)¦PASTE(1, +)¦PASTE(, @)¦F(1, 2)¦F¦1ll¦-7 / 2¦-7 % 2¦4294967295u + 1"
        }
        (_, false) => {
            "sizeof(TEXT(@))¦sizeof(QUOTE(@+1))¦sizeof(TEXT(@ + 1))¦SOME(@)¦COUNT(@)¦'\"'¦'\\''¦L'a'\
             ¦sizeof(\"/* @\")¦sizeof(\"// \\\" @\")¦sizeof(\"é\")¦0xe + @¦1e+1¦1.f¦- -@¦0x1p+1f"
        }
    };
    pick(random, forms).replace('@', name)
}

fn expression(random: &mut Random, is_condition: bool) -> String {
    let first = operand(random, is_condition);
    match pick(random, "¦¦&&¦||¦==¦>¦<¦+¦*") {
        "" => first,
        operator => format!("{first} {operator} {}", operand(random, is_condition)),
    }
}

fn statement(random: &mut Random, depth: usize) -> String {
    let name = pick(random, NAMES);
    match random.random_range(0..if depth == 0 { 30 } else { 42 }) {
        0..10 => {
            let value = pick(random, "1¦2¦4¦1¦2¦0¦B¦A1¦(N + 1)¦__A¦0 || 1¦");
            format!(
                "{}#define {name} {value}",
                pick(random, "#undef @\n¦#undef @\n¦").replace('@', name)
            )
        }
        10..12 => {
            format!("#undef F\n#define F(x) {}", pick(random, "x¦(x + A)¦x ## 1¦sizeof(#x)¦F"))
        }
        12 => format!("#undef {name}"),
        13..17 => {
            let pragma = "#pragma unroll @¦_Pragma(\"unroll @\")¦UNROLL(@)¦PRAGMA(unroll @)¦#pragma unroll\
                          ¦_Pragma(\"unroll (JOIN(A, 1))\")¦_Pragma(TEXT(unroll @))";
            let pragma = pick(random, pragma).replace('@', pick(random, "N¦V¦A"));
            format!("{pragma}\nfor (int i = 0; i < y[0]; i++) y[i + 1] = i;")
        }
        17 => pick(random, TRAPS).into(),
        18 => pick(random, "#include \"h.h\"¦/* A */¦// B¦#").into(),
        19..30 => format!("y[{}] = {};", random.random_range(0..99), expression(random, false)),
        kind => {
            let first = match kind {
                30..33 => {
                    format!("#{} {}", pick(random, "ifdef¦ifndef"), pick(random, "A¦B¦__A¦OWN"))
                }
                _ => format!("#if {}", expression(random, true)),
            };
            let second = format!("#elif {}", expression(random, true));
            let heads =
                [Some(first), random.random_bool(0.3).then_some(second), Some("#else".into())];
            let branch = |head| format!("{head}\n{}\n", statement(random, depth - 1));
            String::from_iter(heads.into_iter().flatten().map(branch)) + "#endif"
        }
    }
}

fn generated(random: &mut Random) -> Sample {
    let body = Vec::from_iter((0..7).map(|_| statement(random, 2))).join("\n");
    let some = pick(random, "(0 __VA_OPT__(+ 1))¦(__VA_ARGS__ + 0)¦1¦0¦(0, ## __VA_ARGS__)¦A¦B¦N");
    let mut sample =
        Sample::of(format!("{HELPERS}#define SOME(...) {some}\n#define F(x) (x)\n{body}"));
    sample.0[1] = format!("#pragma once\n{}\n", statement(random, 1)).into();
    sample.0[2] =
        pick(random, "N=2\nV=1¦N=4\nV=2\nB=1¦-DN=2\nV=1\nA=2¦-DOWN=3\n-DV=2\n-DV=1\nN=1").into();
    sample
}

/// Makes one small change to a text.
fn edit(random: &mut Random, text: &mut Vec<u8>, start: usize) {
    let at = random.random_range(start.min(text.len())..=text.len());
    let next = |wanted: &dyn Fn(&u8) -> bool| {
        text[at..].iter().position(wanted).map_or(at..at, |found| at + found..at + found + 1)
    };
    let line_start = text[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    let (place, new): (_, Vec<u8>) = match random.random_range(0..12) {
        0 => (line_start..next(&|byte| *byte == b'\n').end, Vec::new()),
        1 => (line_start..line_start, (statement(random, 1) + "\n").into()),
        2 => (line_start..line_start, format!("{}\n", pick(random, TRAPS)).into()),
        3 => (next(&|byte| *byte == b' '), Vec::new()),
        4 => (next(&|byte| *byte == b' '), pick(random, GAPS).into()),
        5 | 6 => (at..at, pick(random, GAPS).into()),
        7 => (next(&|byte| b"ABNV".contains(byte)), pick(random, NAMES).into()),
        8 => (next(&|byte| !byte.is_ascii()), vec![random.random_range(0xc0..=0xff)]),
        _ => (next(&u8::is_ascii_digit), pick(random, "0¦1¦2¦4").into()),
    };
    text.splice(place, new);
}

/// What the judges have been shown so far.
#[derive(Default, Debug)]
struct Tally {
    /// The pairs of a program and an edit of it.
    pairs: u32,
    /// The pairs that share a key.
    shared: u32,
    /// The comparisons of two programs that share a key. One comparison covers a chain of pairs.
    judged_shared: u32,
    /// Those of these comparisons in which some compiler accepts the programs.
    compiled: u32,
    /// The comparisons of two programs that do not share a key.
    judged_apart: u32,
    /// Those of these comparisons in which some judge sees a difference.
    differ: u32,
}

/// Edits a random program, and describes two versions of it that share a key but differ.
fn find_fault(
    random: &mut Random,
    key_of: fn(&Sample) -> Option<Digest>,
    tally: &mut Tally,
) -> Option<String> {
    let (mut before, driver) = (generated(random), *DRIVERS.choose(random).unwrap());
    let key = key_of(&before)?;
    let (expected, mut other) = (before.verdict(driver), None);
    // Judging is slow, so the edits that keep the key pile up before the judges see them.
    for _ in 0..3 {
        let mut after = before.clone();
        for _ in 0..8 {
            let mut edited = after.clone();
            let part = *[0, 0, 0, 0, 1, 2].choose(random).unwrap();
            let spares_helpers = part == 0 && random.random_bool(0.8);
            edit(random, &mut edited.0[part], if spares_helpers { HELPERS.len() } else { 0 });
            if edited == after {
                continue;
            }
            tally.pairs += 1;
            if key_of(&edited) == Some(key) {
                tally.shared += 1;
                after = edited;
            } else {
                other = Some(edited);
            }
        }
        if before == after {
            continue;
        }
        let verdict = after.verdict(driver);
        let agree = [0, 1, 2].map(|judge| verdict[judge] == expected[judge]);
        if agree != [true; 3] {
            return Some(format!("{agree:?} {driver}\n{}\n=====\n{}", before.show(), after.show()));
        }
        tally.judged_shared += 1;
        tally.compiled += u32::from(verdict[1..].iter().any(Option::is_some));
        before = after;
    }
    // One edit that has changed the key shows whether the judges can see such edits at all.
    tally.differ += u32::from(other?.verdict(driver) != expected);
    tally.judged_apart += 1;
    None
}

#[test]
fn programs_that_share_a_key_compile_alike() {
    let tally = RefCell::default();
    fuzz(24, |random| {
        if let Some(fault) = find_fault(random, Sample::key, &mut tally.borrow_mut()) {
            panic!("{fault}");
        }
    });
    let tally: Tally = tally.into_inner();
    println!("{tally:?}");
    assert!(tally.shared * 10 > tally.pairs, "few edits keep the key");
    assert!(tally.compiled * 3 > tally.judged_shared, "few programs compile");
    assert!(tally.differ * 4 > tally.judged_apart, "the judges see few differences");
}

/// A plausible key: the tokens, without the macros whose names occur nowhere else.
fn naive_key(sample: &Sample) -> Option<Digest> {
    let program = sample.program();
    let text = [program.define_lines().into(), program.standalone_text(&Device::typical_gpu())];
    let lines = lex(&text.concat()).lines;
    let tokens = || lines.iter().flat_map(|line| &line.tokens);
    let is_idle = |line: &Line| match (line.directive(), line.tokens.first()) {
        (Some("define"), Some(name)) => tokens().filter(|token| token.is(&name.text)).count() == 1,
        _ => false,
    };
    let kept = lines.iter().filter(|line| !is_idle(line));
    let kept = Vec::from_iter(kept.map(|line| (line.directive(), spell(&line.tokens))));
    Some(Digest::of_value(&(kept, program.options)))
}

#[test]
fn the_judges_find_fault_with_a_naive_key() {
    let mut tally = Tally::default();
    let fault = (0..200)
        .find_map(|seed| find_fault(&mut Random::seed_from_u64(seed), naive_key, &mut tally));
    println!("{}\n{tally:?}", fault.expect("the judges have found no fault"));
}

/// Each pair is two programs that some judge tells apart under some driver.
#[test]
fn rare_constructs_do_not_hide_a_difference() {
    const LOOP: &str = "for (int i = 0; i < y[0]; i++) y[i + 1] = i;";
    const JOIN: &str = "#define PASTE(a, b) a ## b\n#define JOIN(a, b) PASTE(a, b)\n";
    let under = |condition: &str| format!("#if {condition}\ny[0] = @;\n#else\ny[0] = 0;\n#endif");
    let with_values = [
        format!("#define N @\n_Pragma(\"unroll N\") {LOOP}"),
        format!("#define P(a) _Pragma(#a)\n#define N @\nP(unroll N) {LOOP}"),
        format!("#define E\n#define S(...) (1 __VA_OPT__(- 1))\n{}", under("S(E)")),
        format!(
            "#define E\n#define T(a, b, c, ...) c\n#define C(...) T(0, ## __VA_ARGS__, 2, 1)\n{}",
            under("C() == 2")
        ),
        "#warning tables/*.txt\ny[0] = @; /* the end */".into(),
        format!("{JOIN}#define A_cl_mix @\ny[0] = JOIN(A, renamed);"),
        format!("{JOIN}#define A0x1 @\ny[0] = JOIN(A, __A);"),
        format!(
            "{JOIN}#define P(a) _Pragma(#a)\n#define DO(a) P(a)\n#define N 1\nP(push_macro(\"N\"))\n#undef N\nDO(JOIN(pop_, macro)(\"N\"))\n{}",
            under("N")
        ),
        under("0 && __A"),
        under("-1 != 0xffffffffffffffff"),
        under("9223372036854775807 + 1 > 0"),
        under("not -1 + 1"),
        under("OWN"),
        "#define shared aligned(@)\n__shared__ char a[4]; y[0] = __alignof__(a);".into(),
    ];
    let others = [
        ("y[0] = __LINE__;", "\ny[0] = __LINE__;"),
        ("y[0] = __COUNTER__;", "#if __COUNTER__ || 1\n#endif\ny[0] = __COUNTER__;"),
        ("#define F(a) 1\ny[0] = F\n(2);", "#define F(a) 1\ny[0] = F\n#\n(2);"),
        ("#define F(a) 1\ny[0] = F(2);", "#define F (a) 1\ny[0] = F(2);"),
        ("#define S(a) #a\ny[0] = sizeof(S(1+1));", "#define S(a) #a\ny[0] = sizeof(S(1 + 1));"),
        ("y<:0:> = 1;", "y< :0:> = 1;"),
        ("", "#if 1lul\n#endif"),
        ("", "#if 1 || UNKNOWN(1)\n#endif"),
        ("", "#if 1 / 0 || 1\n#endif"),
        ("", "#if defined(A B)\n#endif"),
        ("#define F(a) a", "#define F(a) a\n#if F(1, 2)\n#endif"),
        ("", "#define F(a) #b"),
        ("", "#if 0"),
        ("#pragma GCC poison UNUSED", "#pragma GCC poison UNUSED\n#undef UNUSED"),
    ];
    let pairs = with_values.iter().map(|text| ["2", "4"].map(|n| Sample::of(text.replace('@', n))));
    let latin1 = [b"y[0] = \"\xe9\"[0];", b"y[0] = \"\xfc\"[0];"].map(Sample::of);
    let hidden = [&b"#if 0\n#endif"[..], b"#if 0\n#elif\xe9 1\n#endif"].map(Sample::of);
    let others = others.map(|(a, b)| [a, b].map(Sample::of));
    for [a, b] in pairs.chain(others).chain([latin1, hidden]) {
        assert!(a.key().is_none() || a.key() != b.key(), "{}", b.show());
        let differ = DRIVERS.iter().any(|driver| a.verdict(driver) != b.verdict(driver));
        assert!(differ || NVRTC.is_none(), "no judge tells this pair apart:\n{}", b.show());
    }
}

#[test]
fn what_the_compiler_never_sees_does_not_count() {
    let plain = Sample::of("#define V 2\n#define N 4\ny[0]=-N;").key();
    for same in [
        &b"// c \xe9\n#define N 4 /* four */\ny[ 0 ]\n  = - N ;"[..],
        b"#define V 3\n#define N 4\n#if V == 2\n#error don't\n#else\ny[0] = -N;\n#endif",
        b"#ifndef GUARD\n#define UNUSED(x, ...) #x\n#endif\n#define N \\\n 4\ny[0] = -N;",
    ] {
        assert!(plain.is_some() && Sample::of(same).key() == plain, "{}", same.escape_ascii());
    }
}

#[test]
fn only_known_options_pragmas_and_headers_leave_a_key() {
    let has_key = |text: &str, option: &str| {
        let source = Arc::new(Source::of_text("k.cl", text));
        let program = Program::new(source, options::split_options(option), Vec::new());
        CodeKey::of(&program, &Device::typical_gpu(), &BTreeSet::new()).is_some()
    };
    for option in ["-cl-fast-relaxed-math -w", "--use_fast_math -std=c++17 -Xptxas -v", "-DA=(1+2)"]
    {
        assert!(has_key("", option), "{option}");
    }
    for option in
        ["-g", "-lineinfo", "-Werror", "--warning-as-error", "-trigraphs", "-UA", "-DA=a,b"]
    {
        assert!(!has_key("", option), "{option}");
    }
    for text in [
        "#include <cuda_fp16.h>\n__isGlobal(__CUDA_ARCH__)",
        "#ifndef _K_H_\n#define _K_H_\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif",
        "#ifndef cl_khr_fp64\n#error it's needed // here\n#endif",
    ] {
        assert!(has_key(text, ""), "{text}");
    }
    for text in ["#include <cub/cub.cuh>", "#pragma new", "#line 3", "__NEW_BUILTIN__", "assert(1)"]
    {
        assert!(!has_key(text, ""), "{text}");
    }
}

#[test]
fn the_library_has_keys() {
    for (name, _) in SOURCES.iter().filter(|(name, _)| Language::of_file(name).is_some()) {
        let path = Path::new(BUNDLED).join(name);
        let source = Source::gather(&path, &[BUNDLED.into()], &[], &WithBundled(None)).unwrap();
        let program = Program::new(Arc::new(source), Vec::new(), Vec::new());
        let device = Device::typical_gpu();
        assert!(CodeKey::of(&program, &device, &BTreeSet::new()).is_some(), "{name}");
        assert!(!was_misread(&program, &device), "{name}");
        for (_, text) in program.source.texts() {
            assert!(lex(text).is_certain, "{name}");
        }
    }
}

#[test]
fn equal_keys_mean_equal_tokens_in_the_library_and_the_corpus() {
    let library = ["gemm.cl", "softmax.cl", "dilate.cl"].map(|name| Path::new(BUNDLED).join(name));
    let corpus = env::var_os("GRAPHRUN_CORPUS").into_iter();
    let corpus = corpus.flat_map(|folder| WalkDir::new(folder).sort_by_file_name()).flatten();
    let paths = library.into_iter().chain(corpus.map(|file| file.into_path()));
    let samples =
        Vec::from_iter(paths.filter(|path| Language::of_file(path).is_some()).map(|path| {
            let source =
                Source::gather(&path, &[BUNDLED.into()], &[], &WithBundled(Some(&Disk))).unwrap();
            let program = Program::new(Arc::new(source), Vec::new(), Vec::new());
            let text = program.standalone_text(&Device::typical_gpu());
            let text = regex(r"#[ \t]*(?:error|include)").replace_all(&text, b"//").into();
            Sample([text, Vec::new(), Vec::new()])
        }));
    let tokens = |sample: &Sample| {
        Some(preprocessed(".".as_ref(), &[], &String::from_utf8_lossy(&sample.0[0]))?.concat())
    };
    let shared = Cell::new(0);
    fuzz(60, |random| {
        let before = samples.choose(random).unwrap();
        let mut after = before.clone();
        edit(random, &mut after.0[0], 0);
        if before.key().is_some() && before.key() == after.key() {
            assert!(tokens(before) == tokens(&after), "{}", after.show());
            shared.update(|count| count + 1);
        }
    });
    assert!(shared.get() >= 10, "{shared:?}");
}

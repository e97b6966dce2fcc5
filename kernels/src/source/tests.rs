//! Compares a gathered source with what the C preprocessor makes of the original files, on random
//! trees of headers.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::disk::Disk;
use super::stage::NESTING;
use crate::fuzz::{Random, fuzz};
use crate::model::source::Source;

const FOLDERS: [&str; 5] = ["src", "src/sub", "src/sub/deep", "inc", "other inc"];
const STEMS: [&str; 3] = ["a", "b", "c"];
const MACROS: &str = "#define STR_(x) #x\n#define STR(x) STR_(x)\n#define NAMED(x) STR(x.h)\n\
                      #define ANGLED(x) <x.h>\n";
const PROBE_BY_MACRO: &str = "#define HAS(x) __has_include(x)\n";

/// A random way to mention a header. Most active includes are guarded by `__has_include`, so that
/// most trees compile.
fn mention(random: &mut Random) -> String {
    let stem = STEMS.choose(random).unwrap();
    let folder = ["", "", "", "sub/", "sub/deep/", "../", "../inc/", "sub//"];
    let name = format!("{}{stem}.h", folder.choose(random).unwrap());
    let plain = name.replace("//", "/");
    let delimited = |name| [format!("\"{name}\""), format!("<{name}>")];
    let side = random.random_range(0..2);
    let (spelled, plain_spelled) = (&delimited(&name)[side], &delimited(&plain)[side]);
    let (probe, text) = match random.random_range(0..16) {
        0 => return format!("// #include {spelled}\n/*\n#include \"absent.h\"\n*/"),
        1 => return format!("// continued \\\n#include {spelled}"),
        2 => {
            return format!(
                "#if 0\ndon't\n#include {spelled}\n#include \"loop.h\"\n#include NO\n#endif"
            );
        }
        3 => return format!("#ifdef HAS\n#if HAS({plain_spelled})\nfound_{stem}\n#endif\n#endif"),
        4 => (
            plain_spelled.clone(),
            format!("\"/*\"\n/* a\n b */ # /**/ include{spelled} // \"b.h\""),
        ),
        5 => (
            plain_spelled.clone(),
            format!("#inc\\\nlude {}", plain_spelled.replace(".h", ".\\\nh")),
        ),
        6 => (plain_spelled.clone(), format!("%:include {spelled}")),
        7 => (plain_spelled.clone(), format!("#undef H\n#define H {plain_spelled}\n#include H")),
        8 => (format!("STR({plain})"), format!("#include STR({plain})")),
        9 => (format!("NAMED({stem})"), format!("#include NAMED({stem})")),
        10 => (format!("ANGLED({stem})"), format!("#include ANGLED({stem})")),
        11 => ("GIVEN".into(), "#include GIVEN".into()),
        12 => ("\"main.cl\"".into(), "#include \"main.cl\"".into()),
        13 => return "#include \"../src/sub/../../inc/always.h\"".into(),
        _ => (plain_spelled.clone(), format!("#include {spelled}")),
    };
    match random.random_ratio(1, 12) {
        true => text,
        false => format!("#if __has_include({probe})\n{text}\n#endif"),
    }
}

/// A file that expands to its own number, its includes, and the number of its last line.
fn file(random: &mut Random, number: usize, prelude: &str) -> String {
    let mentions: Vec<_> = (0..random.random_range(0..4)).map(|_| mention(random)).collect();
    let body = format!("{prelude}file_{number}\n{}\n__LINE__\n", mentions.join("\n"));
    let text = match random.random() {
        true => format!("#ifndef GUARD_{number}\n#define GUARD_{number}\n{body}#endif"),
        false => format!("#pragma once\n{body}"),
    };
    if random.random_ratio(1, 4) { format!("\u{feff}{}", text.replace('\n', "\r\n")) } else { text }
}

/// The tokens that a text expands to, or `None` if the preprocessor refuses it.
pub(super) fn preprocessed(folder: &Path, include: &[PathBuf], text: &str) -> Option<Vec<String>> {
    let mut command = Command::new("cc");
    command.args(["-E", "-P", "-nostdinc", "-DGIVEN=\"b.h\"", "-xc", "-"]).current_dir(folder);
    command.args(include.iter().flat_map(|folder| [Path::new("-I"), folder]));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = command.spawn().unwrap();
    process.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = process.wait_with_output().unwrap();
    let tokens = String::from_utf8(output.stdout).unwrap();
    output.status.success().then(|| tokens.split_whitespace().map(String::from).collect())
}

#[test]
fn a_gathered_source_means_what_its_files_mean() {
    let accepted = std::cell::Cell::new(0);
    fuzz(80, |random| {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        FOLDERS.iter().chain(&["empty"]).for_each(|name| fs::create_dir(at(name)).unwrap());
        std::os::unix::fs::symlink("loop.h", at("inc/loop.h")).unwrap();
        fs::write(at("inc/always.h"), "always").unwrap();
        let all = FOLDERS.iter().flat_map(|folder| STEMS.map(|stem| format!("{folder}/{stem}.h")));
        let headers: Vec<_> = all.filter(|_| random.random_ratio(2, 3)).collect();
        for (header, number) in headers.iter().zip(1..) {
            fs::write(at(header), file(random, number, "")).unwrap();
        }
        let prelude =
            [MACROS, if random.random_ratio(1, 3) { PROBE_BY_MACRO } else { "" }].concat();
        let mut main = String::new();
        while !main.contains("lude") {
            main = file(random, 0, &prelude);
        }
        fs::write(at("src/main.cl"), main).unwrap();

        let include = [at("inc"), at("other inc")];
        let gather =
            || Source::gather(&at("src/main.cl"), &include, &["\"b.h\"".into()], &Disk).unwrap();
        let source = gather();
        source.stage(&at("stage")).unwrap();
        let direct = format!("#include {:?}\n", at("src/main.cl"));
        let expected = preprocessed(&at("empty"), &include, &direct);
        let got = preprocessed(&at("empty"), &[at("stage").join(NESTING)], &source.main);
        if got != expected {
            panic!("in {}:\n{got:?}\n{expected:?}", root.keep().display());
        }
        accepted.set(accepted.get() + u32::from(got.is_some()));

        for (header, number) in headers.iter().zip(1..) {
            if expected.iter().flatten().any(|token| *token == format!("file_{number}")) {
                let text = fs::read(at(header)).unwrap();
                fs::write(at(header), [&text[..], b"\n"].concat()).unwrap();
                assert_ne!(gather().files(), source.files(), "an edit of {header} is missed");
                fs::write(at(header), text).unwrap();
            }
        }
    });
    assert!(accepted.get() >= 40);
}

//! Includes that only the preprocessor can judge: never stale, and never a false error.

use crate::kernels::registry::{answer, kernel, target};
use crate::support::fixture::Project;

fn project(keys: &str, head: &str, files: &[(&str, &str)]) -> Project {
    let project = Project::new(files);
    project.write("graphrun.toml", format!("{}source = 'cl/k.cl'\n{keys}", target("k")));
    project.write("cl/k.cl", format!("{head}\n{}", kernel("k", "VALUE")));
    project
}

#[test]
fn an_include_that_does_not_count_is_no_error_until_it_does() {
    let head = r#"// #include "commented.h"
/* #include "absent.h" */
#if 0
#include "absent.h"
#include "loop.h"
#include "../results/other/x.h"
#include "folder"
#include "broken.h"
#include UNDEFINED
it's no C
#endif
#define VALUE 1"#;
    let files = [("cl/commented.h", ""), ("cl/folder/x", ""), ("cl/broken.h", "#error \0 /*")];
    let project = project("", head, &files);
    std::os::unix::fs::symlink("loop.h", project.path("cl/loop.h")).unwrap();
    project.make("").executed("1 build, 1 run");
    project.write("cl/commented.h", "changed");
    project.make("").executed("");
    project.edit("cl/k.cl", "#define VALUE 1", "#include \"loop.h\"");
    project.run("make").exits(1).says("cannot read cl/loop.h");
    std::fs::remove_file(project.path("cl/loop.h")).unwrap();
    project.write("cl/loop.h", "#define VALUE 2");
    project.make("");
    assert_eq!(answer(&project, "k"), 2);
}

#[test]
fn computed_includes_are_followed_from_each_includer() {
    let head = r#"#define TEXT(x) #x
#define STRING(x) TEXT(x)
#include CONFIG
#include "sub/part.h"
#include STRING(deep/er/still/KIND.h)
#include STRING(a/b/c/last.inc)
#define VALUE (OUTER + INNER + DEEP + LAST)"#;
    let files = [
        ("cl/config.h", "#define OUTER 1"),
        ("cl/sub/part.h", "#include CONFIG"),
        ("cl/sub/config.h", "#define INNER 10"),
        ("cl/deep/er/still/fast.h", "#define DEEP 100"),
        ("inc/a/b/c/last.inc", "#define LAST 1000"),
    ];
    let keys = "include = ['inc']\ndefines = { CONFIG = '\"config.h\"', KIND = 'fast' }";
    let project = project(keys, head, &files);
    project.make("");
    assert_eq!(answer(&project, "k"), 1111);
    project.edit("cl/sub/config.h", "10", "20");
    project.edit("cl/deep/er/still/fast.h", "100", "200");
    project.make("").executed("1 build, 1 run");
    assert_eq!(answer(&project, "k"), 1221);
    project.write("cl/a/b/c/last.inc", "#define LAST 3000");
    project.make("");
    assert_eq!(answer(&project, "k"), 3221);
}

#[test]
fn circular_includes_work_and_a_probed_file_is_noticed_when_it_appears() {
    let files = [
        ("cl/a.h", "#pragma once\n#include \"sub/b.h\"\n#include \"k.cl\"\nenum { A = 1 };"),
        ("cl/sub/b.h", "#ifndef B\n#define B 10\n#include \"../a.h\"\n#endif"),
    ];
    let head = "#pragma once\n#include \"a.h\"\n#if __has_include(\"local.h\")\n\
                #define VALUE -B\n#else\n#define VALUE A + B\n#endif";
    let project = project("", head, &files);
    project.make("");
    assert_eq!(answer(&project, "k"), 11);
    project.write("cl/local.h", "");
    project.edit("cl/sub/b.h", "10", "20");
    project.make("");
    assert_eq!(answer(&project, "k"), -20);
    project.edit("cl/a.h", "#pragma once", "#error here");
    project.run("make").exits(1).says("cl/a.h:1");
}

/// A kernel that writes `VALUE`, after `head`. `keys` are further lines of its table.
fn writing_value(head: &str, keys: &str) -> Project {
    let manifest = format!(
        "[kernel.k]\nsource = 'k.cl'\nglobal = [1]\ntiming.repeats = 1\n{keys}\n\
         args = [{{ name = 'y', type = 'i32', shape = [1], access = 'out' }}]"
    );
    let kernel = format!("{head}\n__kernel void k(__global int *y) {{ *y = VALUE; }}");
    Project::new(&[("graphrun.toml", &manifest), ("k.cl", &kernel)])
}

#[track_caller]
fn assert_follows_edits(project: &Project, header: &str) {
    for value in [3, 4] {
        project.write(header, format!("#define VALUE {value}\n"));
        project.make("");
        assert_eq!(project.array::<i32>("results/k/y.npy"), [value], "{header}");
    }
}

#[test]
fn a_header_counts_however_it_is_reached() {
    let computed = "computed.H = \"'\\\"a/b/c/v' + '7.inc\\\"'\"";
    assert_follows_edits(&writing_value("#include H", computed), "a/b/c/v7.inc");
    let pasted = "#define S_(x) #x\n#define S(x) S_(x)\n#define J_(a, b) a##b\n\
                  #define J(a, b) J_(a, b)\n#include S(deep/er/still/J(table, N).txt)";
    assert_follows_edits(&writing_value(pasted, "defines.N = 2"), "deep/er/still/table2.txt");
    let project = writing_value("#include <ABSOLUTE/v.h>", "");
    project.edit("k.cl", "ABSOLUTE", &project.path("far").display().to_string());
    assert_follows_edits(&project, "far/v.h");
    for options in [r#"'-I "my headers"'"#, r"'-Imy\ headers'", r#"'-I', '"my headers"'"#] {
        let project = writing_value("#include <v.h>", &format!("options = [{options}]"));
        assert_follows_edits(&project, "my headers/v.h");
    }
}

#[test]
fn a_header_that_the_drivers_own_flags_lead_to_counts() {
    for (head, flags) in [("#include <v.h>", "-I{}"), ("", "-include {}/v.h")] {
        let mut project = writing_value(head, "");
        let flags = flags.replace("{}", &project.path("extra").display().to_string());
        project.env.insert("POCL_EXTRA_BUILD_FLAGS".into(), flags);
        if head.is_empty() {
            // PoCL 3.1 refuses this option, so only the key can be tested.
            project.write("extra/v.h", "#define VALUE 1");
            project.run("make");
            project.write("extra/v.h", "#define VALUE 2");
            assert_eq!(project.run("make --json").ran("build"), 1);
        } else {
            assert_follows_edits(&project, "extra/v.h");
        }
    }
}

//! A file's paths are relative to that file, and no edit to it is missed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::listed;
use crate::support::fixture::{Project, files_under};
use crate::support::samples::{MANIFEST, multiples, scale};

/// The project of [`scale`], moved to a folder that the root's manifest includes.
fn nested() -> Project {
    let project = Project::new(&[(MANIFEST, "include = ['blas/graphrun.toml']")]);
    for (name, bytes) in files_under(&scale().path("")) {
        project.write(&format!("blas/{name}"), bytes);
    }
    project
}

#[test]
fn an_included_project_works_as_it_did_alone() {
    let project = nested();
    project.make("").executed("2 build, 2 run, 1 validate, 1 post");
    assert_eq!(project.array::<f32>("results/copy/copy.npy"), multiples(3.0));
    assert!(!project.path("blas/results").exists());

    project.edit("blas/graphrun.toml", "include = [\"inc\"]", "");
    project.edit("blas/graphrun.toml", "\"-cl-mad-enable\"", "'-cl-mad-enable', '-I inc'");
    project.make("").executed("");
    project.edit("blas/inc/deep/b.h", "3 *", "4 *");
    project.make("").executed("1 build, 1 run, 1 validate, 1 post");
    project.edit("blas/graphrun.toml", "step.copy", "step.twin");
    project.make("").executed("").says("removing results/copy");
}

#[test]
fn an_edit_to_an_included_file_stops_a_bundle_and_shows_in_verify() {
    let project = nested();
    project.make("");
    project.run("bundle results/copy -o b.tar.gz").exits(0);
    project.run("verify b.tar.gz").exits(0);
    project.edit("blas/graphrun.toml", "shift = 0.0", "shift = 1.0");
    project.run("bundle results/copy").exits(2).says("blas/graphrun.toml differs");
    project.run("verify").exits(1).says("blas/graphrun.toml");
}

#[test]
fn a_bundle_treats_credentials_in_an_included_file_as_in_the_manifest() {
    let step = "
        [template.t]
        env.MIRROR = 'https://me:hush@a.invalid/'
        inputs = ['named.key', '*.p12']
        [step.s]
        extends = 't'
        run = ['cp', 'named.key', 'o']
        outputs = ['o']";
    let project = Project::new(&[(MANIFEST, "include = ['../outer/steps.toml']")]);
    project.write("../outer/steps.toml", step);
    project.write("../outer/named.key", "named");
    project.write("../outer/found.p12", "found");
    project.make("");
    let bundled = project.run("bundle").exits(0).says("found.p12 is left out");
    let bundled = bundled.says("steps.toml is packed without the credentials");
    assert!(!bundled.stderr.contains("named.key"), "{}", bundled.stderr);
}

#[test]
fn commands_find_their_inputs_as_the_file_spells_them() {
    let targets = r#"
        [step.s]
        run = ["../../tools/join", "own.txt", "../../shared.txt", "results/f/own.txt"]
        inputs = ["own.txt", "../../*.txt", "results/f"]
        outputs = ["o"]
        [fetch.f]
        url = "file:own.txt"
        blake3 = "SUM"
        [program.p]
        build = ["../../tools/join", "own.txt"]
        run = ["sh", "-c", "cat o ../near.txt > answer"]
        inputs = ["own.txt", "../near.txt"]
        outputs = ["answer"]
        timing.repeats = 1"#;
    let project = Project::new(&[
        (MANIFEST, "include = ['a/b/targets.toml']"),
        ("a/b/targets.toml", &targets.replace("SUM", &blake3::hash(b"own ").to_string())),
        ("a/b/own.txt", "own "),
        ("a/near.txt", "near"),
        ("shared.txt", "shared "),
        ("tools/join", "#!/bin/sh\ncat \"$@\" > o"),
    ]);
    fs::set_permissions(project.path("tools/join"), fs::Permissions::from_mode(0o755)).unwrap();
    project.make("");
    assert_eq!(project.read("results/s/o"), "own shared own ");
    assert_eq!(project.read("results/p/answer"), "own near");
    project.write("a/near.txt", "nearer");
    assert_eq!(project.make("").ran("build"), 0);
    assert_eq!(project.read("results/p/answer"), "own nearer");

    project.edit("a/b/targets.toml", "../near.txt\"]", "../../../far.txt\"]");
    project.run("make").exits(2).says("a/b/targets.toml:12").says("stay inside");
}

#[test]
fn a_reference_and_a_judge_may_lie_above_the_file() {
    let project = nested();
    let checks = "reference.python = '../ref.py:scale'
        check.y = { run = ['sh', '../judge.sh'], inputs = ['../judge.sh'] }";
    let (reference, judge) = checks.split_once('\n').unwrap();
    project.write("ref.py", "def scale(x): return 3 * x");
    project.write("judge.sh", "test -s in/x.npy && test -s out/y.npy && exit 1; exit 3");
    project.edit(
        "blas/graphrun.toml",
        "check.y = { file = \"want.npy\", atol = 100.0 }",
        reference,
    );
    project.make("scale").says("validated");
    project.edit("blas/graphrun.toml", reference, judge);
    project.run("make scale").exits(1).says("`sh ../judge.sh` rejects y");
}

#[test]
fn a_file_that_is_included_twice_counts_once_and_each_file_adds_library_folders() {
    let part = |name| {
        format!(
            "include = ['../common.json']\nlibrary.folders = ['cl']\n\
             [kernel.'{{k}}']\nextends = 't'\nmatrix.k = ['{name}']"
        )
    };
    let project = Project::new(&[
        (MANIFEST, "include = ['a/part.toml', 'b/part.toml']"),
        (
            "common.json",
            r#"{ "template": { "t": { "global": [1], "timing": { "repeats": 1 } } } }"#,
        ),
        ("a/part.toml", &part("one")),
        ("b/part.toml", &part("two")),
        ("a/cl/k.cl", "kernel void one() {}"),
        ("b/cl/k.cl", "kernel void two() {}"),
    ]);
    assert_eq!(listed(&project, ""), ["one", "two"]);
    project.make("").executed("2 build, 2 run");
    project.run("kernels").exits(0).says("b/cl/k.cl");
}

//! An edit reruns only the variants whose code it changes, and the last winner comes first.

use serde_json::json;

use crate::support::fixture::Project;
use crate::support::samples::{MANIFEST, sweep};

fn with_branch() -> Project {
    let project = sweep(
        "y[i] += V - V;\n#if V == 3\n y[i] += 0;\n#endif\n#ifdef NEVER\n#include \"never.h\"\n#endif",
        "[1, 2, 3]",
    );
    project.write("never.h", "old\n");
    project.make("");
    project
}

#[test]
fn an_edit_that_no_compiler_sees_runs_nothing() {
    let project = with_branch();
    for (file, from, to) in [
        ("k.cl", "__kernel", "// A comment.\n#define UNUSED 1\n__kernel"),
        ("k.cl", "y[i] = i;", "y[ i ]\n  =  i ; /* right */"),
        ("never.h", "old", "new"),
    ] {
        project.edit(file, from, to);
        project
            .run("explain")
            .exits(0)
            .says(&format!("{file} changed; 0 of 3 variants compile that code"));
        project.make("").executed("");
    }
    project.run("pack -o all.pack").exits(0).says("3 programs");
}

#[test]
fn an_edit_in_one_branch_reruns_its_variants() {
    let project = with_branch();
    project.edit("k.cl", "+= 0", "+= 1");
    project.run("explain").exits(0).says("k.cl changed; 1 of 3 variants compile that code");
    let outcome = project.make("");
    assert!(
        outcome.ran("build") == 1 && !outcome.stderr.contains("run V=1 ("),
        "{}",
        outcome.stderr
    );
    assert_eq!(project.statuses("k"), ["ok", "ok", "wrong"]);
}

#[test]
fn a_macro_of_the_driver_counts_even_under_an_ordinary_name() {
    let project = sweep("#ifdef HUGE_VALF\n y[i] += 0 * V;\n#endif", "[1]");
    project.make("");
    project.edit("k.cl", "0 * V", "1 * V");
    project.run("make").exits(1).says("wrong");
    project.edit("k.cl", "1 * V;", "0 * V; // Right again.");
    project.make("").executed("");
}

#[test]
fn messages_name_the_line_as_it_is_now() {
    let project = sweep("#if V == 2\n mistake;\n#endif", "[1, 2]");
    project.make("").says("k.cl:5:");
    project.edit("k.cl", "__kernel", "\n\n__kernel");
    project.make("").says("k.cl:7:").executed("1 build");
}

#[test]
fn a_parameter_without_effect_costs_no_build_and_no_budget() {
    let project = sweep("y[i] += V - V;", "[1, 2, 3], GROUP = [2, 4], IDLE = [0, 1]");
    project.edit(MANIFEST, "global = [16]", "global = [16]\nlocal = ['GROUP']");
    let outcome = project
        .make("")
        .says("6 equal to another variant, and not timed again; IDLE had no effect");
    assert_eq!(outcome.ran("build"), 3);
    let trials = project.json("results/k/results.json")["trials"].take();
    assert_eq!(trials[1]["same_as"], json!({ "V": 1, "GROUP": 2, "IDLE": 0 }));
    assert_eq!(trials[1]["samples_ms"], trials[0]["samples_ms"]);
    project.make("--budget 6 --strategy random");
    let trials = project.json("results/k/results.json")["trials"].take();
    assert_eq!(
        trials.as_array().unwrap().iter().filter(|trial| trial["same_as"].is_null()).count(),
        6
    );
}

/// A sweep whose winner is `V=3`, whatever the times are.
fn with_known_winner() -> Project {
    let project = sweep("y[i] += V - V;", "[1, 2, 3]");
    project.edit(
        MANIFEST,
        "[kernel.k.tune]",
        "metrics.score = '10 ** V'\n[kernel.k.tune]\nobjective = 'score'",
    );
    project.make("").says("winner: V=3");
    project
}

#[test]
fn the_last_winner_is_tried_first_and_shown_against_its_old_time() {
    let project = with_known_winner();
    project.edit("k.cl", "V - V", "V * 0");
    let stderr = project.make("").says(" ms before (").stderr;
    assert!(
        stderr.find("the last winner, V=3").unwrap() < stderr.find("build V=1").unwrap(),
        "{stderr}"
    );
}

#[test]
fn a_quick_run_tries_only_the_last_winner_and_says_so() {
    let project = with_known_winner();
    project.make("--set V=1");
    project.edit("k.cl", "V - V", "V * 0");
    assert_eq!(
        project.make("--quick").says("--quick tried only").says("winner: V=3").ran("build"),
        1
    );
    assert_eq!(project.json("results/k/results.json")["quick"], true);
    assert_eq!(project.json("results/k/provenance.json")["choices"]["quick"], true);
    project.make("--quick").executed("");
    assert_eq!(project.make("").ran("build"), 2);
    assert!(project.json("results/k/results.json")["quick"].is_null());
}

#[test]
fn a_warm_start_learns_from_another_size() {
    let project = sweep("", "'range(60)'");
    project.edit(MANIFEST, "[kernel.k.tune]", "vars.n = 1\nmetrics.score = 'n * 2 ** -(V * 37 % 60 - 1) ** 2'\n[kernel.k.tune]\nobjective = 'score'");
    project.make("").says("winner: V=13");
    project.edit("k.cl", "y[i] = i;", "y[i] = i + V * 0;");
    project.make("--set n=2 --warm-start --budget 1").says("winner: V=13");
}

#[test]
fn show_prints_the_source_the_assembly_and_the_log() {
    let project = with_known_winner();
    project.write("more.h", "#pragma once\n#if V == 2\n#warning two\n#endif\n");
    project.edit("k.cl", "__kernel", "#include \"more.h\"\n__kernel");
    project.run("show results/k --source").exits(0).says("#define V 3").says("#warning two");
    project.run("show k --log --set V=2").exits(0).says("more.h:3");
    project.run("show k --asm").exits(0).says("ret");
    project.run("show k").exits(2);
}

#[test]
fn a_parameter_that_only_a_pragma_names_has_an_effect() {
    let project =
        sweep("_Pragma(\"unroll V\") for (int n = 0; n < i; n++) y[i] += 0;", "[1, 2, 4]");
    let outcome = project.make("");
    assert!(
        outcome.ran("build") == 3 && !outcome.stderr.contains("no effect"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_string_that_is_not_utf_8_keeps_its_bytes() {
    let project = sweep("y[i] += (uchar)\"@\"[0] - 0xe9 + V - V;", "[1]");
    let text = std::fs::read(project.path("k.cl")).unwrap();
    for (byte, status) in [(0xe9, 0), (0xfc, 1)] {
        let with_byte = text.iter().map(|old| if *old == b'@' { byte } else { *old });
        project.write("k.cl", Vec::from_iter(with_byte));
        project.run("make").exits(status);
    }
    project.run("make").says("wrong");
}

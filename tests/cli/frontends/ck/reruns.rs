//! What makes a CK program's stages run again, and what does not.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{SMALL, SMOOTH, example, in_c, small};
use crate::support::fixture::files_under;

#[test]
fn the_example_runs_and_only_what_an_edit_touches_runs_again() {
    let project = example();
    let before = files_under(&project.path("ck"));
    project.make(SMOOTH).executed("3 build, 1 run, 1 validate, 3 post").says("recorded");
    assert_eq!(files_under(&project.path("ck")), before);
    assert!(!project.path("installed").exists());
    let results = || project.json("results/smooth/results.json");
    assert_eq!(
        project.json("results/smooth/smoothed.json").as_array().unwrap()[2..6],
        [0.0, 1.0, 2.0, 3.0]
    );
    let (first, measured) = (results(), &results()["characteristics"]);
    assert_eq!((&first["validation"], &first["checked"]), (&json!("recorded"), &json!(false)));
    assert_eq!(
        (&measured["peak"], &measured["run_time_state"]["samples"]),
        (&json!(9.0), &json!(16))
    );
    let samples = first["best"][0]["samples_ms"].as_array().unwrap();
    assert!(samples.len() >= 6);
    assert_eq!(
        samples[samples.len() - 1],
        measured["execution_time"].as_f64().unwrap() * 1e3 / 10.0
    );
    project.make(SMOOTH).executed("");
    assert_eq!(results(), first);

    project.edit("ck/program/smooth/format.h", "How a", "How one");
    project.run(&format!("explain {SMOOTH}")).exits(0).says("format.h changed");
    project.make(SMOOTH).executed("1 build");
    project.edit("ck/script/summarise/postprocess.py", "max(samples)", "max(samples) + 1");
    project.edit(SMOOTH, "0.001", "0.002");
    project.make(SMOOTH).executed("1 validate, 1 post");
    assert_eq!(
        (&results()["characteristics"]["peak"], &results()["validation"]),
        (&json!(10.0), &json!("recorded"))
    );

    project.edit("ck/program/smooth/smooth.cl", "sum / (2", "0.001f + sum / (2");
    project.make(SMOOTH).executed("1 run, 1 validate, 1 post");
    assert_eq!((&results()["validation"], &results()["checked"]), (&json!("passed"), &json!(true)));
    project.edit("ck/program/smooth/smooth.cl", "0.001f", "0.01f");
    project
        .run(&format!("make {SMOOTH}"))
        .exits(1)
        .says("16 of 16 items differ by more than 0.002");
    assert!(!project.path("results/smooth").exists());
    project.make(&format!("{SMOOTH} --record")).says("recorded");
    project.make(SMOOTH).executed("");

    project.edit("ck/program/smooth/main.c", "    xopenme_finish();", "    abort();");
    project.run(&format!("make {SMOOTH}")).exits(1).says("crashed with SIGABRT");
    assert!(!project.path("results/smooth").exists());
}

#[test]
fn a_compile_script_runs_again_only_for_files_that_it_read() {
    let (project, manifest) = (example(), "ck/program/smooth-scripted/.cm/meta.json");
    project.make(manifest).executed("2 build, 1 run, 1 validate, 2 post");
    project.edit("ck/program/smooth/smooth.cl", "The ends", "Both ends");
    project.make(manifest).executed("1 run");
    project.edit("ck/program/smooth/format.h", "%.5f", "%.4f");
    assert_eq!(project.make(manifest).says("passed").ran("build"), 1);
    assert!(project.read("results/smooth-scripted/smoothed.txt").starts_with("0.0000\n"));
}

#[test]
fn a_new_header_counts_only_if_it_would_be_found() {
    let source = "#include <value.h>\n#if __has_include(\"extra.h\")\n#include \"extra.h\"\n#endif\nint main(void) { printf(\"%d\", VALUE); }";
    let project = in_c(source, json!({"values": {"tags": "lib,values"}}));
    project.write(
        "graphrun.toml",
        "[ck.provider.values]\ntags = \"lib,values\"\nfolder = \"my values\"",
    );
    let printed_after = |name: &str, text: &str, builds| {
        project.write(name, text);
        assert_eq!(project.make(SMALL).ran("build"), builds, "{name}");
        project.read("results/p/out")
    };
    assert_eq!(printed_after("my values/include/value.h", "#define VALUE 1", 1), "1");
    assert_eq!(printed_after("my values/include/value.h", "#define VALUE 2", 1), "2");
    assert_eq!(printed_after("repo/program/p/other.h", "#define VALUE 0", 0), "2");
    assert_eq!(printed_after("repo/program/p/value.h", "#define VALUE 3", 1), "3");
    assert_eq!(printed_after("repo/program/p/extra.h", "#undef VALUE\n#define VALUE 4", 1), "4");
    project.write("repo/program/p/extra.h", "oops");
    project.run(&format!("make {SMALL}")).exits(1).says("extra.h:1");
}

#[test]
fn links_that_a_script_makes_do_not_go_stale() {
    let script = json!({"default": {"cmd": "ln -s ../file file && ln -s $PWD/../folder folder"}});
    let more = json!({"no_compile": "no", "no_target_file": "yes", "use_compile_script": "yes", "compile_cmds": script});
    let project =
        small(json!({"run_cmd_main": "cat file folder/file", "run_cmd_out1": "out"}), more);
    for (file, inner) in [("a", "b"), ("c", "b"), ("c", "d")] {
        project.write("repo/program/p/file", file);
        project.write("repo/program/p/folder/file", inner);
        project.make(SMALL);
        assert_eq!(project.read("results/p/out"), format!("{file}{inner}"));
    }
}

#[test]
fn a_store_and_a_log_beside_the_sources_do_no_harm() {
    let mut project = in_c("int main(void) { return 0; }", json!({}));
    project.env.insert(
        "GRAPHRUN_CACHE".into(),
        project.path("repo/program/p/cache").display().to_string(),
    );
    let log = fs::File::create(project.path("repo/program/p/log")).unwrap();
    let status = project.command(&format!("make {SMALL}")).stderr(log).output().unwrap().status;
    assert!(status.success(), "{}", project.read("repo/program/p/log"));
    project.make(SMALL).executed("");
}

#[test]
fn a_remembered_crash_ends_with_an_edit_to_a_file_that_only_it_read() {
    let line = "test $N = 1 || grep -q fine ../state";
    let project = small(json!({"run_cmd_main": line}), json!({"run_vars": {"N": 1}}));
    for (state, status) in [("broken", "crash"), ("fine", "ok")] {
        project.write("repo/program/p/state", state);
        project.make(&format!("{SMALL} --repeats 1 --tune N=[1,2]"));
        assert_eq!(project.statuses("p"), ["ok", status]);
    }
    // Without --tune, a failure is never stored.
    project.write("repo/program/p/state", "broken");
    project.run(&format!("make {SMALL} --repeats 1 --set N=2")).exits(1).says("exit status: 1");
}

#[test]
fn a_time_is_kept_for_the_drivers_variables_and_survives_exec() {
    let mut project = small(json!({"run_cmd_main": "exec sleep 0.05"}), json!({}));
    let line = format!("{SMALL} --repeats 1");
    project.make(&line).executed("1 run");
    assert!(project.json("results/p/results.json")["best"][0]["time_ms"].as_f64() >= Some(50.0));
    project.env.insert("CUDA_VISIBLE_DEVICES".into(), "7".into());
    project.make(&line).executed("1 run");
    project.make(&line).executed("");
}

#[test]
fn the_drivers_cache_is_kept_until_a_file_that_filled_it_changes() {
    // The line stands for a driver, which reads a header only if it has to compile.
    let line = "c=$POCL_CACHE_DIR; test -e $c/built || { mkdir -p $c; echo $(cat ../k.h) $RANDOM$RANDOM > $c/built; }; cat $c/built";
    let project = small(
        json!({"run_cmd_main": line, "run_cmd_out1": "out", "need_compute_device": "opencl"}),
        json!({}),
    );
    project.write("repo/program/p/k.h", "one");
    project.make(SMALL);
    let first = project.read("results/p/out");
    project.make(&format!("{SMALL} --remeasure")).executed("1 run");
    assert_eq!(project.read("results/p/out"), first);
    project.write("repo/program/p/k.h", "two");
    project.make(SMALL);
    assert!(project.read("results/p/out").starts_with("two "));
}

#[test]
fn a_binary_that_comes_out_the_same_is_not_timed_again() {
    let project = in_c("int main(void) { return 0; }", json!({}));
    project.write("graphrun.toml", "ck.flags = \"-g\"");
    project.make(SMALL).executed("1 build, 1 run, 1 post");
    project.edit("repo/program/p/p.c", "}", "} // Nothing to do.");
    project.write("repo/program/p/notes.txt", "");
    project.make(SMALL).executed("1 build");
}

#[test]
fn a_tool_and_a_file_outside_the_repository_count_once_they_are_used() {
    let mut project = small(json!({"run_cmd_main": "sh -c say", "run_cmd_out1": "out"}), json!({}));
    let data = project.path("data");
    project.write("bin/say", format!("#!/bin/sh\ncat {}", data.display()));
    fs::set_permissions(project.path("bin/say"), fs::Permissions::from_mode(0o755)).unwrap();
    project.env.insert(
        "PATH".into(),
        format!("{}:{}", project.path("bin").display(), project.env["PATH"]),
    );
    for text in ["one", "two"] {
        project.write("data", text);
        project.make(SMALL).executed("1 run");
        assert_eq!(project.read("results/p/out"), text);
    }
    project.edit("bin/say", "cat", "wc -c <");
    project.run(&format!("explain {SMALL}")).exits(0).says("bin/say changed");
    project.make(SMALL);
    assert_eq!(project.read("results/p/out"), "3\n");
}

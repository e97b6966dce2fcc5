//! `make --sanitize`, with the real Oclgrind.

use serde_json::json;

use crate::support::fixture::{Project, files_under};

const MANIFEST: &str = r#"
[kernel.shift]
source = "my kernels/shift.cl"
vars = { n = 1048576 }
global = ["n"]
local = [64]
args = [
  { name = "x", type = "f32", shape = ["n"], fill = "random" },
  { name = "y", type = "f32", shape = ["n"], fill = 0, access = "inout" },
]
check.y = { file = "results/reference/y.npy" }
tune.params = { FAULT = [0] }

[step.reference]
run = ["false"]
outputs = ["y.npy"]
"#;

const KERNEL: &str = r#"#include "load.h"
__constant float WEIGHTS[2] = { 1, 2 };
__kernel void shift(__global const float *x, __global float *y) {
    __local float tile[64];
    int i = get_global_id(0), own = get_local_id(0);
    tile[own] = load(x, i) * WEIGHTS[i % 2];
#if FAULT != 3
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    y[i + (FAULT == 2)] = tile[63 - own];
#if FAULT == 4
    if (own == 0) y[0] = i;
#elif FAULT == 5
    if (own == 0) barrier(CLK_LOCAL_MEM_FENCE);
#endif
}
"#;

const HEADER: &str = "// Reads one element.
inline float load(__global const float *x, int i) {
    return x[i - (FAULT == 1)];
}
";

fn project() -> Project {
    Project::new(&[
        ("graphrun.toml", MANIFEST),
        ("my kernels/shift.cl", KERNEL),
        ("my kernels/load.h", HEADER),
    ])
}

#[test]
fn a_sound_kernel_is_clean_at_a_reduced_size_and_nothing_is_published() {
    let project = project();
    let first = project.make("--sanitize shift").executed("1 run");
    let first = first.says("at n=16384, reduced from n=1048576: nothing found");
    assert_eq!(first.json()["targets"][0]["status"], "clean");
    assert!(!project.path("results").exists());
    project.make("--sanitize shift").executed("");
    project.edit("my kernels/load.h", "FAULT == 1", "1");
    project.run("make --sanitize shift").exits(1).says("x[-1]");
}

#[test]
fn each_kind_of_fault_is_shown_at_its_line() {
    let outcome = project()
        .run("make --json --sanitize shift --set n=128 --set FAULT=[0,1,2,3,4,5]")
        .exits(1)
        .says("my kernels/load.h:3:12: invalid read of 4 bytes at x[-1]; x has 128 elements")
        .says("return x[i - (FAULT == 1)];")
        .says("shift.cl:10:25: invalid write of 4 bytes at y[128]; y has 128 elements (work-item (127,0,0) of shift)");
    let problem = &outcome.json()["targets"][0]["sanitized"][0];
    assert_eq!(problem["checked"], 6);
    let findings = problem["findings"].as_array().unwrap();
    let has = |fault: u8, kind: &str, expected: &[u64]| {
        findings.iter().any(|finding| {
            let places = finding["places"].as_array().unwrap().iter();
            let mut lines: Vec<_> = places.map(|place| place["line"].as_u64().unwrap()).collect();
            lines.sort();
            finding["variants"] == json!([{ "FAULT": fault }])
                && finding["kind"].as_str().unwrap().contains(kind)
                && lines == expected
        })
    };
    assert!(has(3, "read-write data race", &[6, 10]), "{findings:?}");
    assert!(has(4, "write-write data race", &[10, 12]), "{findings:?}");
    assert!(has(5, "divergence", &[14]), "{findings:?}");
    assert!(!problem["findings"].to_string().contains(r#""FAULT":0"#));
}

#[test]
fn a_problem_fixed_by_a_file_is_checked_at_its_ends() {
    let project = project();
    project.write_array("x.npy", &[1 << 18], vec![0.0_f32; 1 << 18]);
    project.edit("graphrun.toml", "1048576", "262144");
    project.edit("graphrun.toml", r#"fill = "random""#, r#"file = "results/data/copy.npy""#);
    project.edit(
        "graphrun.toml",
        "[step.reference]",
        "[step.data]\nrun = ['cp', 'x.npy', 'copy.npy']\ninputs = ['x.npy']\noutputs = ['copy.npy']\n[step.reference]",
    );
    project
        .run("make --sanitize shift --set FAULT=2")
        .exits(1)
        .says("only the first and the last work-group")
        .says("y[262144]");
    assert!(!project.path("results/shift").exists());
}

#[test]
fn published_results_stay_and_their_winner_comes_first() {
    let project = Project::new(&[]);
    project.run("init").exits(0);
    project.make("--set n=1024");
    let before = files_under(&project.path("results"));
    let winner = &project.json("results/blur/results.json")["best"][0]["params"];
    let name = format!("Oclgrind n=1024 GROUP={} PER_ITEM={}", winner["GROUP"], winner["PER_ITEM"]);
    project.make("--sanitize blur --set n=1024 --budget 1").executed("1 run").says(&name);
    assert_eq!(files_under(&project.path("results")), before);
    project.make("--set n=1024").executed("");
}

#[test]
fn a_kernel_that_never_ran_is_not_called_clean() {
    let mut project = project();
    project.edit("my kernels/shift.cl", "int i =", "it i =");
    project.run("make --sanitize shift").exits(1).says("nothing was checked").says("shift.cl:5:5");
    project.edit("my kernels/load.h", "return x", "return z");
    project.run("make --sanitize shift").exits(1).says("my kernels/load.h:3:12: error");
    project.run("make --sanitize reference").exits(2).says("checks kernel targets");
    project.env.insert("PATH".into(), project.path("").display().to_string());
    project.run("make --sanitize shift").exits(2).says("apt install oclgrind");
}

#[test]
fn a_library_operation_is_clean() {
    let manifest = "[kernel.s]\nuse = 'softmax'\nvars = { rows = 5, width = 77 }";
    Project::new(&[("graphrun.toml", manifest)]).make("--sanitize --budget 3").says("3 of");
}

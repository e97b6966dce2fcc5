//! `compare` that times both sides in turns, against a git revision or a copy of the results.

use serde_json::Value;

use crate::support::fixture::{Project, files_under};

const MANIFEST: &str = r#"
[kernel.k]
source = "k.cl"
global = [256]
args = [{ name = "x", type = "f32", file = "x.npy" }, { name = "y", type = "f32", shape = [256], access = "out" }]
check.y = { file = "x.npy" }
audit = false

[program.p]
inputs = ["p.sh"]
run = ["sh", "p.sh"]
measurements = "time.json"
timing.repeats = 1
"#;
const KERNEL: &str = "kernel void k(global const float *x, global float *y) {
    for (volatile int wait = 0; wait < 1000; wait++);
    y[get_global_id(0)] = x[get_global_id(0)];
}";

/// A repository whose project lies in a subfolder, and has an input that git does not track.
fn committed() -> Project {
    let script = r#"echo '{"time_ms": 10}' > time.json"#;
    let project = Project::new(&[
        ("sub/graphrun.toml", MANIFEST),
        ("sub/k.cl", KERNEL),
        ("sub/p.sh", script),
    ]);
    project.commit_all();
    project.write_array("sub/x.npy", &[256], (0..256_u16).map(f32::from));
    project
}

/// Each row as its target, its verdict and its method.
fn rows(comparison: &Value) -> Vec<String> {
    let row = |row: &Value| {
        ["target", "verdict", "method"].map(|key| row[key].as_str().unwrap_or("-")).join(" ")
    };
    comparison["problems"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_revision_is_timed_in_turns_and_the_checkout_stays_as_it_is() {
    let project = committed();
    let against =
        |status| rows(&project.run("compare -C sub --against HEAD --json").exits(status).json());
    project.edit("sub/k.cl", "kernel void", "// A comment.\nkernel void");
    let before = files_under(&project.path(""));
    assert_eq!(against(0), ["k unchanged equal_code", "p unchanged equal_code"]);
    assert!(files_under(&project.path("")) == before);

    project.edit("sub/k.cl", "1000", "30000");
    project.edit("sub/p.sh", "10", "10.2");
    assert_eq!(against(1), ["k slower paired", "p unchanged paired"]);
    project.run("compare -C sub --against HEAD results/p --threshold 1").exits(1).says("+2.0%");
    project.make("-C sub").executed("");

    project.edit("sub/k.cl", "= x[", "= -x[");
    project.edit("sub/graphrun.toml", "program.p", "program.q");
    assert_eq!(against(1), ["k lost_validation -", "p removed -", "q added -"]);
    project.run("compare -C sub --against nowhere").exits(2).says("no revision `nowhere`");
    project.run("compare a b --set n=1").exits(2).says("--set goes with --against");
}

#[test]
fn the_revision_never_passes_off_todays_files_or_inputs_as_its_own() {
    let manifest = MANIFEST.replace("audit =", "include = ['inc']\naudit =");
    let kernel = format!("#include \"wait.h\"\n{}", KERNEL.replace("1000", "WAIT"));
    let project = Project::new(&[
        ("graphrun.toml", &manifest),
        ("k.cl", &kernel),
        ("inc/wait.h", "#define WAIT 1000"),
        (".gitignore", "*.npy"),
    ]);
    project.commit_all();
    project.write_array("x.npy", &[256], (0..256_u16).map(f32::from));
    project.write("wait.h", "#define WAIT 30000");
    assert_eq!(
        rows(&project.run("compare --against HEAD k --json").exits(1).json()),
        ["k slower paired"]
    );

    project.write(
        "graphrun.toml",
        manifest.replace("x.npy", "other.npy") + "[program.new]\nrun = ['true']",
    );
    project.write_array("other.npy", &[256], (1..257_u16).map(f32::from));
    let comparison = project.run("compare --against HEAD k new --json").exits(1).json();
    assert_eq!(rows(&comparison), ["k slower paired", "new added -"]);
    std::fs::remove_file(project.path("x.npy")).unwrap();
    project.run("compare --against HEAD k").exits(0).says("it fails at HEAD");
}

#[test]
fn two_folders_are_timed_in_turns_where_the_store_has_both_winners() {
    let project = committed();
    project.make("-C sub results/p");
    // The old run has met a moment in which the machine was fast.
    let mut old = project.json("sub/results/p/results.json");
    (old["best"][0]["time_ms"], old["best"][0]["interval_ms"]) = (1.into(), [1, 1].into());
    project.write("old/p/results.json", old.to_string());
    project.edit("sub/p.sh", "echo", "true; echo");
    project.make("-C sub results/p");
    assert_eq!(
        rows(&project.run("compare old sub --json").exits(0).json()),
        ["p unchanged paired"]
    );
    project.run("compare old sub --seconds 0").exits(1).says("compared by stored times");
    project.run("cache gc --max-size 0").exits(0);
    assert_eq!(rows(&project.run("compare old sub --json").exits(1).json()), ["p slower stored"]);
}

//! Baselines: another kernel, one variant and a Python function.

use crate::support::fixture::Project;

const MANIFEST: &str = r#"
[kernel.k]
source = "k.cl"
entry = "twice"
global = [256]
args = [{ name = "x", type = "f32", shape = [256], fill = "random" }, { name = "y", type = "f32", shape = [256], access = "out" }]
reference.python = "f.py:twice"
audit = false
tune.params.WAIT = [20000, 30000]
baseline.plain = { entry = "plain" }
baseline.hasty = { params = { WAIT = 1 } }
baseline.sleepy = { python = "f.py:sleepy" }
"#;
const KERNELS: &str = "kernel void twice(global const float *x, global float *y) {
    for (volatile int wait = 0; wait < WAIT; wait++);
    y[get_global_id(0)] = 2 * x[get_global_id(0)];
}
kernel void plain(global const float *x, global float *y) { y[get_global_id(0)] = x[get_global_id(0)] * 2; }";
const FUNCTIONS: &str = "import time
def twice(x): return 2 * x
def sleepy(x): time.sleep(0.01); return x + x
";

fn project() -> Project {
    Project::new(&[("graphrun.toml", MANIFEST), ("k.cl", KERNELS), ("f.py", FUNCTIONS)])
}

#[test]
fn a_baseline_is_checked_and_timed_and_never_wins() {
    let project = project();
    project.run("make").exits(0).says("times as fast as sleepy");
    let best = &project.json("results/k/results.json")["best"][0];
    let (baselines, time_ms) =
        (best["baselines"].as_object().unwrap(), best["time_ms"].as_f64().unwrap());
    assert_eq!(Vec::from_iter(baselines.keys()), ["plain", "hasty", "sleepy"]);
    assert!(
        baselines["sleepy"]["time_ms"].as_f64().unwrap() >= 10.0 && best["params"]["WAIT"] != 1
    );
    for baseline in baselines.values() {
        assert_eq!(baseline["speedup"], baseline["time_ms"].as_f64().unwrap() / time_ms);
        assert_eq!(baseline["checked"], true);
    }
    project.edit("graphrun.toml", "audit =", "# A comment.\naudit =");
    project.make("").executed("");

    project.edit("f.py", "x + x", "x + x + 0.01");
    project.run("make").exits(1).says("the baseline `sleepy` (graphrun.toml:13");
    project.edit("graphrun.toml", "f.py:sleepy\"", "f.py:sleepy\", atol = 0.02");
    project.make("");
    project.edit("k.cl", "* 2; }", "* 3; }");
    project.run("make").exits(1).says("the baseline `plain`");
}

#[test]
fn a_key_that_does_not_apply_is_refused() {
    for (from, to, words) in [
        ("entry = \"plain\"", "", "a baseline needs"),
        ("entry = \"plain\"", "run = [\"true\"]", "is for a reference"),
        ("entry = \"plain\"", "entry = \"plain\", tensors = \"torch\"", "goes with `python`"),
        ("WAIT = 1 }", "WIAT = 1 }", "no parameter `WIAT`"),
        ("audit =", "reference.atol = 1\naudit =", "is for a baseline"),
    ] {
        let project = project();
        project.edit("graphrun.toml", from, to);
        project.run("make").exits(2).says(words);
    }
}

#[test]
fn an_operation_and_a_program_have_baselines_too() {
    let manifest = r#"
[kernel.gemm]
use = "gemm"
vars = { m = 16, n = 8, k = 4 }
audit = false
tune.budget = 1
baseline.numpy.python = "f.py:product"

[program.p]
run = ["sh", "-c", "echo '{\"time_ms\": {MS}}' > time.json"]
measurements = "time.json"
tune.params.MS = [2, 3]
timing.repeats = 1
baseline.old.params.MS = 5
"#;
    let project =
        Project::new(&[("graphrun.toml", manifest), ("f.py", "def product(a, b): return a @ b")]);
    project.run("make").exits(0).says("as fast as numpy").says("2.5 times as fast as old");
}

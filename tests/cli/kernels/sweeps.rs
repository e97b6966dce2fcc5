//! Tuning: bad variants, budgets, reuse of trials, and what is published.

mod failures;
mod names;
mod t4;
mod tolerances;

use serde_json::json;

use crate::support::fixture::Project;
use crate::support::samples::{MANIFEST, sweep};

/// Work in proportion to `V`.
const SPIN: &str = "for (int n = 0; n < V * 20000; n++) y[i] = i;";

/// The processes whose environment names this project's store.
fn processes_of(project: &Project) -> usize {
    let store = project.store().display().to_string();
    let environments = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| std::fs::read(entry.path().join("environ")).ok());
    environments.filter(|environment| String::from_utf8_lossy(environment).contains(&store)).count()
}

#[test]
fn every_kind_of_bad_variant_is_classified_and_remembered() {
    let body = "
#if V == 1
    syntax error
#elif V == 2
    y[(long)1 << 44] = 1;
#elif V == 3
    while (y[i] == i) {}
#elif V == 4
    y[16] = 0;
#elif V == 5
    y[3] = 9;
#elif V == 6
    y[-1] = 0;
#elif V == 10
    for (int n = 0; n < 1000000; n++) y[i] = i;
#endif";
    let project = sweep(body, "'range(1, 11)'");
    project.edit(
        MANIFEST,
        "global = [16]",
        "global = [16]\nlocal = ['1 << 20 if V == 7 else 5 if V == 8 else 4']",
    );
    project.make("").says("10 trials: 2 ok");
    assert_eq!(processes_of(&project), 0);
    let statuses = [
        "compile", "crash", "timeout", "bounds", "wrong", "bounds", "skipped", "launch", "ok", "ok",
    ];
    assert_eq!(project.statuses("k"), statuses);
    let results = project.json("results/k/results.json");
    assert_eq!(results["best"][0]["params"], json!({ "V": 9 }));
    assert!(
        results["trials"].as_array().unwrap()[..8]
            .iter()
            .all(|trial| trial["time_ms"].is_null() && trial["log"].is_string())
    );
    assert!(results["trials"][4]["log"].as_str().unwrap().contains("y[3]: got 9, want 3"));
    assert!(project.read("results/k/best.h").contains("#define V 9\n"));

    project.make("--budget 1000").executed("");
    project.make("--retry-failed").executed("1 build, 5 run, 1 validate");
    assert_eq!(project.statuses("k"), statuses);
}

#[test]
fn a_variant_that_writes_nothing_does_not_inherit_an_answer() {
    let project = sweep("", "[0, 1]");
    project.edit("k.cl", "y[i] = i;", "if (V == 0 || i != 5) y[i] = i;");
    project.make("-j 1");
    assert_eq!(project.statuses("k"), ["ok", "wrong"]);
    assert!(
        project
            .read("results/k/results.json")
            .contains("1 of 16 elements of y were never written, first y[5]")
    );
}

#[test]
fn a_sweep_without_a_valid_variant_fails_and_publishes_nothing() {
    let project = sweep("", "[1, 2]");
    project.make("");
    project.edit("k.cl", "y[i] = i;", "y[i] = i + V;");
    project
        .run("make")
        .exits(1)
        .says("no variant is valid (2 trials: 2 wrong)")
        .says("graphrun.toml:2");
    assert!(!project.path("results/k/results.json").exists());
}

#[test]
fn a_larger_budget_one_more_value_and_another_tolerance_repeat_no_trial() {
    let project = sweep("(void)V;", "[1, 2, 3, 4]");
    let trials_run = |arguments| {
        project.make(arguments).stderr.lines().filter(|line| line.starts_with("k: run V=")).count()
    };
    assert_eq!(trials_run("--budget 2"), 2);
    assert_eq!(trials_run("--budget 3"), 1);
    assert_eq!(trials_run("--budget 99"), 1);
    project.edit(MANIFEST, "3, 4]", "3, 4, 5]");
    assert_eq!(trials_run(""), 1);
    project.edit(MANIFEST, "check.y.file", "check.y.atol = 0.5\ncheck.y.file");
    project.make("").executed("6 validate");
}

#[test]
fn a_budget_in_seconds_is_spent_once() {
    let project = sweep("", "'range(1000)'");
    project.make("--budget 0.5s");
    let first = project.statuses("k").len();
    assert!(first < 1000);
    std::fs::remove_dir_all(project.path(".graphrun")).unwrap();
    project.make("--budget 0.5s").executed("");
    assert_eq!(project.statuses("k").len(), first);
    let explain = |options: &str| project.run(&format!("explain {options}")).exits(0).stdout;
    assert!(explain("--budget 0.5s").contains("trials that fit the time: from an earlier sweep"));
    assert!(explain("--budget 2s").contains("not from an earlier sweep (seconds 0.5 -> 2)"));
    assert!(explain("--quick").contains("last winner: from an earlier sweep"));
}

#[test]
fn a_budget_in_seconds_starts_no_trial_and_no_race_that_cannot_fit() {
    let project = sweep(SPIN, "[20, 21, 22]");
    project.edit(MANIFEST, "timing = { repeats = 2 }", "");
    project.make("-j 3 --budget 0.0001s").executed("1 build, 2 run, 2 validate");
    let results = project.json("results/k/results.json");
    assert_eq!(results["best"][0]["samples_ms"], results["trials"][0]["samples_ms"]);
    std::fs::remove_dir_all(project.path(".graphrun")).unwrap();
    project.make("--budget 0.0001s").executed("");
}

#[test]
fn a_warm_start_tries_the_earlier_winner_first() {
    let project = sweep(SPIN, "[300, 200, 1]");
    project.make("");
    project.edit("k.cl", "20000", "20001");
    project.make("--warm-start --strategy exhaustive --budget 1");
    assert_eq!(project.json("results/k/results.json")["trials"][0]["params"], json!({ "V": 1 }));
}

#[test]
fn a_metric_can_be_the_objective() {
    let project = sweep(SPIN, "[1, 20]");
    project.edit(
        MANIFEST,
        "[kernel.k.tune]",
        "metrics.worth = 'V ** 4 / time_ms'\n[kernel.k.tune]\nobjective = 'worth'",
    );
    project.make("");
    assert_eq!(project.json("results/k/results.json")["best"][0]["params"], json!({ "V": 20 }));
}

#[test]
fn each_problem_has_a_winner_and_a_folder_and_they_share_builds() {
    let project = sweep("(void)V;", "[4, 8]");
    project.edit(MANIFEST, "[16]", "['n']");
    project.edit(MANIFEST, "\"want.npy\"", "'want{n}.npy'\nproblems = [{ n = 12 }, { n = 16 }]");
    project.edit(MANIFEST, "params", "constraints = ['n % V == 0']\nparams");
    project.write_array("want12.npy", &[12], 0..12_i32);
    project.write_array("want16.npy", &[16], 0..16_i32);
    assert_eq!(project.make("").ran("build"), 2);
    let results = project.json("results/k/results.json");
    assert_eq!(
        (&results["best"][0]["problem"], &results["best"][1]["problem"]),
        (&json!({ "n": 12 }), &json!({ "n": 16 }))
    );
    assert_eq!(project.statuses("k").len(), 3);
    assert_eq!(project.array::<i32>("results/k/n=12/y.npy"), Vec::from_iter(0..12));
    assert!(
        project
            .read("results/k/best.h")
            .contains("#elif GRAPHRUN_PROBLEM == 0 /* n=12 */\n#define V 4\n")
    );
}

#[test]
fn no_launch_is_timed_on_an_input_that_an_earlier_one_overwrote() {
    let project = sweep("if (x[i] != 5) y[(long)1 << 44] = 1;\nif (V == 1) x[i] = 6;", "[1, 2]");
    project.edit("k.cl", "*y)", "*y, __global int *x)");
    project.edit(MANIFEST, "}]", "}, { name = 'x', type = 'i32', shape = [16], fill = 5 }]");
    // An equal objective makes both finalists, which share their inputs.
    project.edit(
        MANIFEST,
        "[kernel.k.tune]",
        "metrics.one = 1\n[kernel.k.tune]\nobjective = 'one'",
    );
    project.make("");
    assert_eq!(project.statuses("k"), ["ok", "ok"]);
}

#[test]
fn an_objective_may_be_negative_or_undefined_for_a_variant() {
    let project = sweep("", "[1, 2, 3]");
    project.edit(MANIFEST, "[kernel.k.tune]", "metrics.m = 'M'\n[kernel.k.tune]\nobjective = 'm'");
    let manifest = project.read(MANIFEST);
    let with = |metric: &str| project.write(MANIFEST, manifest.replace("'M'", metric));
    for (metric, winner) in [("'V - 5'", 3), ("'-abs(V - 2)'", 2), ("'-1 / (V - 1)'", 3)] {
        with(metric);
        project.make("");
        let best = &project.json("results/k/results.json")["best"][0];
        assert_eq!(best["ties"], json!([{ "V": winner }]), "{metric}");
    }
    with("'1 / (V - V)'");
    project.run("make").exits(2).says("graphrun.toml:10").says("none can win");
}

#[test]
fn a_parameters_values_follow_the_problem_and_the_device() {
    let project = sweep("", "'[n, min(device.compute_units, 1)]'");
    project.edit(MANIFEST, "timeout", "problems = [{ n = 1 }, { n = 2 }]\ntimeout");
    project.make("");
    let results = project.json("results/k/results.json");
    let trials = results["trials"].as_array().unwrap().iter();
    let mut pairs: Vec<_> =
        trials.map(|trial| format!("{} {}", trial["problem"]["n"], trial["params"]["V"])).collect();
    pairs.sort();
    assert_eq!(pairs, ["1 1", "2 1", "2 2"]);
}

#[test]
fn a_variant_that_launches_nothing_cannot_win_and_an_idle_parameter_is_named() {
    let project = sweep("", "[1, 32], W = [0]");
    project.edit(MANIFEST, "global = [16]", "global = ['16 // V']");
    project.edit(MANIFEST, "check.y.file = \"want.npy\"", "");
    let outcome = project.make("").says("names the parameter `W`").says("nothing is launched");
    assert!(!outcome.stderr.contains("parameter `V`"));
    assert_eq!(project.statuses("k"), ["ok", "skipped"]);
}

#[test]
fn fills_are_exact_and_follow_the_command_line() {
    let manifest = "[kernel.k]
source = 'k.cl'
vars.on = true
global = [1]
timing.repeats = 1
args = [
  { name = 'most', type = 'i64', shape = [1], fill = '9223372036854775807 if on else 0', access = 'inout' },
  { name = 'any', type = 'i32', shape = [8], fill = 'random', access = 'inout' },
]";
    let kernel = "kernel void k(global long *most, global int *any) {}";
    let project = Project::new(&[(MANIFEST, manifest), ("k.cl", kernel)]);
    project.make("");
    assert_eq!(project.array::<i64>("results/k/most.npy"), [i64::MAX]);
    let first = project.array::<i32>("results/k/any.npy");
    project.make("--set seed=1 --set on=False");
    assert_ne!(project.array::<i32>("results/k/any.npy"), first);
    assert_eq!(project.array::<i64>("results/k/most.npy"), [0]);
}

#[test]
fn the_summary_says_what_was_not_tried_and_not_checked() {
    let project = sweep("*z = V;", "[1, 2, 3]");
    project.edit("k.cl", "*y)", "*y, __global int *z)");
    project.edit(MANIFEST, "}]", "}, { name = 'z', type = 'i32', shape = [1], access = 'out' }]");
    project
        .make("--budget 1")
        .says("1 trial: 1 ok, out of 3 possible")
        .says("validated on 1 input except for z");
}

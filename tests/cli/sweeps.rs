//! Tuning: bad variants, budgets, reuse of trials, and what is published.

use serde_json::json;

use crate::fixture::Project;
use crate::samples::{MANIFEST, sweep};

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
    let project = sweep("", "[1, 2, 3, 4]");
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
    let project = sweep("", "[4, 8]");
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
            .contains("#if GRAPHRUN_PROBLEM == 0 /* n=12 */\n#define V 4\n")
    );
}

//! `log` and `restore`.

use std::fs;

use serde_json::{Value, json};

use crate::support::fixture::{Project, files_under};

const MANIFEST: &str = r#"
[step.time]
run = ["cp", "lib/time.txt", "ms"]
inputs = ["lib/time.txt"]
outputs = ["ms"]

[program.p]
inputs = ["run", "results/time"]
run = ["sh", "run/p.sh"]
measurements = "time.json"
timing.repeats = 1
"#;
const SCRIPT: &str = "echo \"{\\\"time_ms\\\": $(cat results/time/ms)}\" > time.json\r\n";

/// A project whose program has taken each of these times, by an edit to the source of another target.
fn after_edits(times: &[&str]) -> Project {
    let project = Project::new(&[("graphrun.toml", MANIFEST), ("run/p.sh", SCRIPT.trim_end())]);
    for time in times {
        project.write("lib/time.txt", time);
        project.make("");
    }
    project
}

fn each(log: &Value, key: &str) -> Value {
    log["runs"].as_array().unwrap().iter().map(|run| run.pointer(key).unwrap().clone()).collect()
}

#[test]
fn the_fastest_of_three_edits_comes_back_and_repeats_no_work() {
    let project = after_edits(&["8", "2\r\n", "4", "4"]);
    let log = project.run("log results/p --json").exits(0).json();
    assert_eq!(each(&log, "/winners/0/time_ms"), json!([4.0, 2.0, 8.0]));
    assert_eq!(each(&log, "/changed"), json!([["lib/time.txt"], ["lib/time.txt"], []]));
    let fastest = log["runs"][1]["id"].as_str().unwrap();
    project
        .run("log")
        .exits(0)
        .says(&format!("the fastest is {fastest}"))
        .says("+100.0%")
        .says("-75.0%");

    project.run("cache gc --max-size 1GB").exits(0).says("would drop its 3 runs");
    project
        .run(&format!("restore results/p --at {fastest} -o ."))
        .exits(2)
        .says("lib/time.txt exists");
    project.run(&format!("restore results/p --at {} -o back", &fastest[..6])).exits(0);
    assert_eq!([project.read("back/lib/time.txt"), project.read("lib/time.txt")], ["2\r\n", "4"]);
    project.make("-C back").executed("");
    project.run("restore results/p --at zz -o other").exits(2).says("graphrun log");

    let bencher = project.run("log --format bencher").exits(0).json();
    assert_eq!(bencher["p"]["latency"]["value"], 4e6);
    let entry = &project.run("log --format github-action-benchmark").exits(0).json()[0];
    assert_eq!(
        [&entry["name"], &entry["unit"], &entry["value"]],
        [&json!("p"), &json!("ms"), &json!(4.0)]
    );
}

#[test]
fn history_outlives_the_cache_and_the_log_but_keeps_no_secret() {
    let project = after_edits(&["8", "2"]);
    project.write("run/id_rsa", "hush-hush");
    project.write("lib/time.txt", "3");
    project.make("");
    assert!(files_under(&project.store()).values().all(|bytes| bytes != b"hush-hush"));
    project.write("lib/time.txt", "5");
    project.make("--no-history");

    project.run("cache gc --max-size 0").exits(0);
    fs::remove_dir_all(project.path(".graphrun")).unwrap();
    let log = project.run("log results/p --json").exits(0).json();
    assert_eq!(each(&log, "/winners/0/time_ms"), json!([3.0, 2.0, 8.0]));
    let line = format!("restore results/p --at {} -o back", log["runs"][0]["id"].as_str().unwrap());
    project.run(&line).exits(0).says("put these back yourself: run/id_rsa");

    project.run("cache gc --drop-history 1").exits(0).says("dropped 0 runs");
    project.run("cache gc --drop-history 0").exits(0).says("dropped 3 runs");
    project.run("log results/p").exits(2).says("no history");
}

//! The user's names never collide with graphrun's own, or with each other.

use serde_json::json;

use crate::support::fixture::Project;
use crate::support::samples::{MANIFEST, sweep};

#[test]
fn a_parameter_or_a_metric_may_be_named_like_a_column() {
    let others = "status = [7], time_ms = [1000000], TIME_MS = [8], time = [9], winner = [10]";
    let project = sweep("", &format!("[1, 2], {others}"));
    let metrics = "metrics = { status = 'time_ms', time = 5, V = 6 }\n[kernel.k.tune]";
    project.edit(MANIFEST, "[kernel.k.tune]", metrics);
    project.make("");
    assert_eq!(
        project.read("results/k/results.csv").lines().next().unwrap(),
        "V,params.status,params.time_ms,TIME_MS,time,params.winner,status,time_ms,\
         metrics.status,metrics.time,metrics.V,winner"
    );
    let results = project.json("results/k/results.json");
    let trials = results["trials"].as_array().unwrap();
    assert_eq!(trials[0]["metrics"]["status"], trials[0]["time_ms"]);

    let fastest = trials.iter().map(|trial| trial["time_ms"].as_f64().unwrap()).reduce(f64::min);
    for file in ["results.csv", "results.t4.json"] {
        let replayed = project.run(&format!("replay results/k/{file} --json")).exits(0).json();
        let mut params = Vec::from_iter(replayed["params"].as_object().unwrap().keys());
        params.sort();
        let expected = json!(["TIME_MS", "V", "status", "time", "time_ms", "winner"]);
        assert_eq!((json!(params), replayed["best_ms"].as_f64()), (expected, fastest), "{file}");
    }
}

#[test]
fn problems_whose_folder_names_collide_each_keep_their_output() {
    let long = "x".repeat(300);
    let tags = ["'a/b'", "'a_b'", "1", "'1'", &format!("'{long}1'"), &format!("'{long}2'")];
    let problems = Vec::from_iter(tags.map(|tag| format!("{{ tag = {tag} }}"))).join(", ");
    let manifest = format!(
        "[kernel.k]
source = 'k.cl'
problems = [{problems}]
global = [1]
timing.repeats = 1
args = [
  {{ name = 'number', type = 'i32', value = \"{}6\" }},
  {{ name = 'y', type = 'i32', shape = [1], access = 'out' }},
]",
        ["0 if tag == 'a/b'", "1 if tag == 'a_b'", "2 if tag == 1", "3 if tag == '1'"]
            .map(|case| format!("{case} else "))
            .concat()
    );
    let kernel = "kernel void k(int number, global int *y) { *y = number; }";
    let project = Project::new(&[(MANIFEST, &manifest), ("k.cl", kernel)]);
    project.make("").says("the outputs of tag=a_b are in tag=a_b~2/");
    let (cut, numbered) = (format!("tag={}", &long[..251]), format!("tag={}~2", &long[..249]));
    let folders = ["tag=a_b", "tag=a_b~2", "tag=1", "tag=1~2", &cut, &numbered];
    let numbers =
        folders.map(|folder| project.array::<i32>(&format!("results/k/{folder}/y.npy"))[0]);
    assert_eq!(numbers, [0, 1, 2, 3, 6, 6]);
    assert_eq!(project.json("results/k/results.json")["best"][1]["folder"], "tag=a_b~2");
    project.run("verify").exits(0);
}

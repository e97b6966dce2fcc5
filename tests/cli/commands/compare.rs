//! `compare` over real results whose times are then set, and JUnit XML from `make`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::fixture::{Project, files_under};

const KERNEL: &str = "kernel void one(global float *y) { y[get_global_id(0)] = get_global_id(0); }";
const MANIFEST: &str = r#"
[kernel."a|<b>&`c`"]
source = "one.cl"
entry = "one"
global = [64]
args = [{ name = "y", type = "f32", shape = [64], access = "out" }]
check.y = { file = "want.npy" }
"#;
const RESULTS: &str = "a|<b>&`c`/results.json";

/// A project that has been made, with a copy of its results in `old/`.
fn made() -> Project {
    let project = Project::new(&[("one.cl", KERNEL), ("graphrun.toml", MANIFEST)]);
    project.write_array("want.npy", &[64], (0..64_u8).map(f32::from));
    project.make("");
    for (name, bytes) in files_under(&project.path("results")) {
        project.write(&format!("old/{name}"), bytes);
    }
    project
}

fn change(project: &Project, folder: &str, edit: impl Fn(&mut Value)) {
    let path = format!("{folder}/{RESULTS}");
    let mut results = project.json(&path);
    edit(&mut results);
    project.write(&path, results.to_string());
}

/// As if a GPU had measured this median, give or take `spread`.
fn time(project: &Project, folder: &str, time_ms: f64, spread: f64) {
    change(project, folder, |results| {
        results["device"]["type"] = "gpu".into();
        let best = &mut results["best"][0];
        (best["time_ms"], best["processor"]) = (time_ms.into(), Value::Null);
        best["interval_ms"] = json!([time_ms - spread, time_ms + spread]);
    });
}

#[test]
fn only_a_slowdown_beyond_both_noise_and_threshold_fails() {
    let project = made();
    project.run("compare old results").exits(0).says("no regression");
    time(&project, "old", 10.0, 0.1);
    for (time_ms, spread, options, verdict) in [
        (12.0, 0.1, "", "slower"),
        (12.0, 0.1, "--threshold 25%", "unchanged"),
        (12.0, 3.0, "", "unchanged"),
        (5.0, 0.1, "", "faster"),
    ] {
        time(&project, "results", time_ms, spread);
        let outcome = project.run(&format!("compare old . --json {options}"));
        let row = &outcome.exits((verdict == "slower").into()).json()["problems"][0];
        assert_eq!(row["verdict"], verdict);
        assert_eq!(row["change"]["percent"].as_f64().unwrap().round(), 10.0 * (time_ms - 10.0));
    }
    let markdown = project.run("compare results old --markdown").exits(1).stdout;
    let row = "| <code>a&#124;&#60;b&#62;&#38;&#96;c&#96;</code> |  | 5.000 | 10.00 | +100.0% | +88.5% to +112.3% | **slower** |";
    assert!(markdown.contains(row), "{markdown}");
    project.run("compare old results --threshold 0.1").exits(2).says("0.1% or 10%");

    time(&project, "results", 12.0, 0.0);
    change(&project, "results", |results| results["best"][0]["samples_ms"] = json!([12.0]));
    project.run("compare old results").exits(0);
}

#[test]
fn unlike_devices_and_unreadable_results_are_refused() {
    let project = made();
    change(&project, "old", |results| results["device"]["name"] = "Abacus".into());
    project.run("compare old results").exits(2).says("Abacus").says("--allow-different-devices");
    project.run("compare old results --allow-different-devices").exits(0).says("Abacus");
    project.run("compare nowhere results").exits(2).says("nowhere");
    project.write(&format!("old/{RESULTS}"), "{");
    project.run("compare old results").exits(2).says(RESULTS);
}

#[test]
fn a_dropped_check_or_a_wrong_answer_is_a_lost_validation() {
    let project = made();
    project.edit("graphrun.toml", "check.y", "# check.y");
    project.make("");
    project.run("compare old results").exits(1).says("lost validation, unchecked");
    project.run("compare results old").exits(0);

    project.edit("graphrun.toml", "# check.y", "check.y");
    project.edit("one.cl", "= get_global_id(0)", "= 2");
    project.run("make").exits(1);
    project.run("compare old results").exits(1).says("lost validation");
    project.run("compare old results --allow-missing").exits(0).says("removed");
}

#[test]
fn a_cpu_records_the_processor_time_of_each_sample() {
    let project = Project::new(&[]);
    project.run("init").exits(0);
    project.make("--budget 1 --set n=4194304");
    let best = &project.json("results/blur/results.json")["best"][0];
    let count = |samples: &Value| samples.as_array().unwrap().len();
    assert_eq!(count(&best["processor"]["samples_ms"]), count(&best["samples_ms"]));
    assert!(best["processor"]["probe_ms"].as_f64().unwrap() > 0.0);
}

/// Each case's suite, name and first child, as Python's parser reads them.
fn cases(project: &Project) -> Value {
    let script = "import json, sys, xml.etree.ElementTree as tree
print(json.dumps([[c.get('classname'), c.get('name'), c[0].tag] for c in tree.parse(sys.argv[1]).iter('testcase')]))";
    let output = Command::new("python3")
        .args(["-c", script])
        .arg(project.path("ci/junit.xml"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn junit_xml_tells_passed_failed_and_skipped_whatever_was_printed() {
    let project = made();
    let steps = r#"
[step.loud]
run = ["sh", "-c", "printf '\\033[31m]]></failure>'; exit 1"]
outputs = ["out"]
[step.after]
run = ["cp", "results/loud/out", "out"]
inputs = ["results/loud/out"]
outputs = ["out"]
"#;
    project.write("graphrun.toml", format!("{MANIFEST}{steps}"));
    project.run("make -k --junit ci/junit.xml").exits(1);
    let name = "a|<b>&`c`";
    let expected = json!([
        [name, "make", "system-out"],
        [name, "validate", "system-out"],
        ["loud", "make", "failure"],
        ["after", "make", "skipped"],
    ]);
    assert_eq!(cases(&project), expected);
    assert!(
        project.read("ci/junit.xml").contains(r#"tests="4" failures="1" errors="0" skipped="1""#)
    );

    project.write("graphrun.toml", "[oops");
    project.run("make --junit ci/junit.xml").exits(2);
    assert_eq!(cases(&project), json!([["graphrun", "make", "error"]]));
}

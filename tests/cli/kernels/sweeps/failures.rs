//! A sweep that fails keeps its trials where they can be read, but not among the results.

use serde_json::Value;

use crate::support::browser::Browser;
use crate::support::samples::{MANIFEST, sweep};

const KEPT: &str = ".graphrun/failed/k.json";

#[test]
fn every_trial_of_a_failed_target_is_kept_with_its_whole_log() {
    // Variant 3 has a longer log than any message quotes. The others are wrong for the second size.
    let notes: String = (0..50).map(|number| format!("#warning note{number}\n")).collect();
    let body = format!("#if V == 3\n{notes}#error last_line\n#endif\nif (i == 15) y[i] = 100 + V;");
    let project = sweep(&body, "[1, 2, 3]");
    project.edit(MANIFEST, "[16]", "['n']");
    project.edit(MANIFEST, "\"want.npy\"", "'want{n}.npy'\nproblems = [{ n = 12 }, { n = 16 }]");
    project.write_array("want12.npy", &[12], 0..12_i32);
    project.write_array("want16.npy", &[16], 0..16_i32);

    let failed = project.run("make --json --junit junit.xml").exits(1).says(KEPT).json();
    let trials = &failed["targets"][0]["trials"];
    let statuses = trials.as_array().unwrap().iter().map(|trial| trial["status"].as_str().unwrap());
    assert_eq!(Vec::from_iter(statuses), ["ok", "ok", "compile", "wrong", "wrong", "compile"]);
    let kept = project.json(KEPT);
    assert_eq!((&kept["trials"], &kept["best"]), (trials, &Value::Array(Vec::new())));
    assert!(!project.path("results/k").exists());

    project.run("report").exits(0);
    for text in [trials.to_string(), project.read("junit.xml"), project.read("results/report.html")]
    {
        for part in ["got 101, want 15", "got 102, want 15", "note0", "note49", "last_line"] {
            assert!(text.contains(part), "no {part:?} in:\n{text}");
        }
    }
    if let Some(browser) = Browser::start() {
        browser.open(&project.path("results/report.html"));
        assert_eq!(browser.texts("#trials tbody tr").len(), 6);
        assert_eq!(browser.texts("#failures tbody tr").len(), 3);
        assert!(browser.texts("#winners").is_empty());
    }

    // The trials do not outlive the failure that they explain.
    std::fs::remove_file(project.path("want12.npy")).unwrap();
    assert!(project.run("make --json").exits(2).json()["targets"][0]["trials"].is_null());
    assert!(!project.path(KEPT).exists());
    project.write_array("want12.npy", &[12], 0..12_i32);
    project.run("make").exits(1).says(KEPT);
    project.make("--set n=12");
    assert!(!project.path(KEPT).exists());
}

//! CK programs under `--tune`: their variants, their answers and their finals.

use serde_json::json;

use super::ck::{SMALL, SMOOTH, example, in_c, small};

#[test]
fn flags_and_variables_are_tuned_and_one_more_value_repeats_nothing() {
    let project = example();
    let tune = |values| {
        format!(
            r#"{SMOOTH} --repeats 1 --tune 'flags=["-O1","-O2","-O3"]' --tune CT_REPEAT_MAIN={values}"#
        )
    };
    project.make(&tune("[1,2,3]")).says("9 trials: 9 ok").says(" validated");
    let results = project.json("results/smooth/results.json");
    assert!(results["trials"].as_array().unwrap().iter().all(|trial| trial["validated"] == 1));
    let more = project.make(&tune("[1,2,3,4]")).says("12 trials: 12 ok");
    // The three new trials, and the finals.
    assert!(more.ran("build") == 0 && more.ran("run") <= 4);
}

#[test]
fn a_tuned_define_that_changes_the_answer_cannot_win() {
    let project = in_c("int main(void) { while (N == 4); printf(\"%d\", N % 2); }", json!({}));
    project.edit(
        SMALL,
        "\"run_cmd_out1\"",
        "\"run_correctness_output_files\":[\"out\"],\"run_cmd_out1\"",
    );
    let tune = |options| project.make(&format!(r#"{SMALL} {options} --tune 'N=[2,3,4,"+"]'"#));
    tune("--timeout 1");
    assert_eq!(project.statuses("p"), ["wrong", "ok", "timeout", "compile"]);
    // The hang is remembered, and only it depends on the limit.
    assert_eq!(tune("--timeout 1 --seed 2").ran("run"), 0);
    assert_eq!(project.statuses("p").iter().filter(|status| *status == "timeout").count(), 1);
    assert_eq!(tune("--timeout 0.5").ran("run"), 1);
    // The wrong variant stays wrong under --set, until the user says that its answer is right.
    project.run(&format!("make {SMALL} --set N=2")).exits(1).says("--record");
    project.make(&format!("{SMALL} --set N=5")).says("validated on 1 input");
    project.make(&format!("{SMALL} --set N=2 --record")).says("recorded");
    project.make(&format!("{SMALL} --set N=2"));
}

#[test]
fn a_variant_cannot_record_an_answer_of_its_own() {
    let run_time = json!({
        "run_cmd_main": "echo $N", "run_cmd_out1": "out",
        "run_correctness_output_files": ["out"], "run_correctness_vars": ["N"],
    });
    let project = small(run_time, json!({"run_vars": {"N": 2}}));
    project.make(&format!("{SMALL} --repeats 1 --tune N=[1,2]"));
    assert_eq!(project.statuses("p"), ["wrong", "ok"]);
}

#[test]
fn an_edit_to_a_tuned_program_is_explained_by_that_edit_alone() {
    let project = in_c("int main(void) { return 0; }", json!({}));
    let line = format!("{SMALL} --repeats 1 --tune N=[2]");
    project.make(&line);
    project.edit("repo/program/p/p.c", "0", "N - N");
    let reasons = project.run(&format!("explain {line}"));
    reasons.exits(0).says("1 build node: program/p/p.c changed");
}

#[test]
fn finalists_are_timed_again_by_the_time_that_they_report() {
    let (line, more) = (r#"echo "{\"execution_time\": $T}" >"#, json!({"run_vars": {"T": 1}}));
    let direct =
        json!({"run_cmd_main": format!("{line} t.json"), "fine_grain_timer_file": "t.json"});
    let afterwards = json!({
        "run_cmd_main": format!("{line} raw"), "post_process_cmd": "cp raw t.json", "fine_grain_timer_file": "t.json",
    });
    for run_time in [direct, afterwards] {
        let project = small(run_time, more.clone());
        let line = format!("{SMALL} --repeats 1 --tune T=[1.25,1,8]");
        project.make(&line);
        let best = &project.json("results/p/results.json")["best"][0];
        assert_eq!((&best["params"]["T"], &best["time_ms"]), (&json!(1), &json!(1000.0)));
        let finalists = best["finalists"].as_array().unwrap();
        assert_eq!(finalists.len(), 2);
        assert!(finalists.iter().all(|each| each["samples_ms"].as_array().unwrap().len() >= 6));
        project.make(&format!("{line} --seed 2")).executed("");
    }
}

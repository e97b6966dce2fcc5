//! The reference outputs of CK programs: which one is used, and where a new one is recorded.

use std::fs;

use serde_json::json;

use super::ck::{SMALL, printing, small};
use crate::support::fixture::files_under;

#[test]
fn a_repositorys_reference_is_used_and_nan_is_never_recorded() {
    let run_time = json!({
        "run_cmd_main": "echo [$X]", "run_cmd_out1": "out.json",
        "run_correctness_output_files": ["out.json"], "run_correctness_vars": ["N"],
    });
    let more = json!({"backup_data_uid": "00000000000000bb", "run_vars": {"CK_ABS_DIFF_THRESHOLD": 0.5, "N": 2.0}});
    let project = small(run_time, more);
    let make = |options: &str| project.run(&format!("make {SMALL} {options}"));
    make("--set X=NaN").exits(1).says("item 0 is NaN");
    make("--set X=NaN --record").exits(1).says("cannot be recorded");
    project.write(
        "repo/program.output/program-uid-00000000000000bb/default--1-2.0/out.json",
        "[\n  1.0\n]",
    );
    make("--set X=1.4").exits(0).says("validated on 1 input: out.json passed");
    make("--set X=1.6").exits(1).says("item 0 is 1.6, and should be 1.0");
    make("--set X=1.6 --record").exits(2).says("never writes");
    make("--set X=1.6 --set N=3 --record").exits(0).says("recorded");
}

#[test]
fn only_the_last_value_of_a_variable_chooses_the_reference() {
    let run_time = json!({"run_cmd_main": "echo $N", "run_cmd_out1": "out", "run_correctness_output_files": ["out"]});
    let project = small(run_time, json!({"run_vars": {"N": 1}}));
    project.make(&format!("{SMALL} --set N=2 --set N=1"));
    project.make(&format!("{SMALL} --set N=2")).says("not validated: --set has changed out");
    assert_eq!(files_under(&project.path("ck-references")).len(), 2);
}

#[test]
fn runs_that_disagree_leave_no_reference() {
    let run_time = json!({"run_cmd_main": "date +%N", "run_cmd_out1": "out", "run_correctness_output_files": ["out"]});
    let project = small(run_time, json!({}));
    project
        .run(&format!("make {SMALL} --repeats 2"))
        .exits(1)
        .says("a timed run gave another answer");
    assert!(!project.path("ck-references").exists());
}

#[test]
fn an_old_output_in_the_programs_folder_passes_no_check() {
    let run_time = json!({"run_cmd_main": "true", "run_correctness_output_files": ["out"]});
    let project = small(run_time, json!({"process_in_tmp": "no"}));
    project.write("repo/program/p/out", "1");
    project.run(&format!("make {SMALL}")).exits(1).says("the run wrote no out");
}

#[test]
fn recorded_references_outlive_the_state_folder() {
    let project = printing("1");
    let here = "make -C repo/program/p .cm/meta.json";
    project.run(here).exits(0).says("recorded out in ck-references/");
    project.make("-C repo/program/p .cm/meta.json").executed("");
    fs::remove_dir_all(project.path("repo/program/p/.graphrun")).unwrap();
    project.write("repo/program/p/data", "2");
    project.run(here).exits(1).says("out failed validation");
}

#[test]
fn the_references_of_the_first_release_are_taken_over_once() {
    let project = printing("2");
    for name in ["p", "other"] {
        let folder = format!(".graphrun/ck/program.output/program-uid-{name}/default--1");
        project.write(&format!("{folder}/out"), "1");
        project.write(&format!("{folder}/.recorded-from"), "5".repeat(64));
    }
    project.run(&format!("make {SMALL}")).exits(1).says("out failed validation");
    let new = |name| format!("ck-references/program.output/program-uid-{name}/default--1/out");
    assert_eq!([project.read(&new("p")), project.read(&new("other"))], ["1", "1"]);
    fs::remove_dir_all(project.path("ck-references")).unwrap();
    project.make(SMALL).says("recorded");
}

#[test]
fn results_of_the_first_release_are_verified_against_its_references() {
    let project = printing("1");
    project.make(SMALL);
    fs::rename(project.path("ck-references"), project.path(".graphrun/ck")).unwrap();
    let file = "results/p/provenance.json";
    let moved = project.read(file).replace("ck-references/", ".graphrun/ck/");
    project.write(file, &moved);
    project.run("verify").exits(1).says("which its provenance lacks");
    project.write(file, moved.replace(env!("CARGO_PKG_VERSION"), "0.1.0"));
    project.run("verify").exits(0).says("results/p is reproduced");
}

//! The commands around `make`, on the project that `init` writes.

use serde_json::json;

use crate::fixture::Project;

fn initialised() -> Project {
    let project = Project::new(&[]);
    project.run("init").exits(0);
    project
}

#[test]
fn the_first_project_is_tuned_and_validated_once() {
    let project = initialised();
    project.run("make -n").exits(0).says("results/reference is out of date");
    assert!(!project.path("results").exists());
    let first = project.make("").says("winner: GROUP=").says("GB/s").says("validated");
    assert_eq!(first.ran("build"), 5);
    assert_eq!(project.statuses("blur"), ["ok"; 4]);
    project.make("").executed("").says("winner: GROUP=");
    project.run("init").exits(2).says("exists already");
}

#[test]
fn plan_list_and_graph_need_no_device() {
    let mut project = initialised();
    project.env.insert("OCL_ICD_VENDORS".into(), project.path("none").display().to_string());
    let sweep = json!({ "name": "blur", "permutations": 4, "valid": 3, "problems": 1 });
    assert_eq!(project.run("plan blur --set n=512 --json").exits(0).json()["sweeps"][1], sweep);
    project.run("list").exits(0).says("results/blur");
    assert_eq!(project.run("graph --json").exits(0).json()["edges"], json!([[0, 1]]));
    project.run("make").exits(2).says("no OpenCL device was found").says("pocl-opencl-icd");
}

#[test]
fn devices_are_listed_and_a_wrong_choice_shows_them() {
    let project = initialised();
    let listed = project.run("devices --json").exits(0).json();
    let device = &listed["devices"][listed["chosen"].as_u64().unwrap() as usize];
    assert_eq!(device["type"], "cpu");
    project
        .run("make --device abacus")
        .exits(2)
        .says("`abacus`")
        .says(device["name"].as_str().unwrap());
}

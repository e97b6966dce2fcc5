//! The commands around `make`, on the project that `init` writes.

use serde_json::json;

use crate::support::fixture::Project;

fn initialised() -> Project {
    let project = Project::new(&[]);
    project.run("init").exits(0);
    project
}

#[test]
fn the_first_project_is_tuned_and_validated_once() {
    let project = initialised();
    project.run("make -n").exits(0).says("results/blur is out of date");
    assert!(!project.path("results").exists());
    let first = project.make("").says("winner: GROUP=").says("GB/s").says("validated");
    assert_eq!(first.ran("build"), 4);
    let summary = project.run("make").exits(0).stdout;
    assert!(summary.lines().all(|line| line.chars().count() <= 80), "{summary}");
    assert_eq!(project.statuses("blur"), ["ok"; 4]);
    project.make("").executed("").says("winner: GROUP=");
    project.run("init").exits(2).says("exists already");
}

#[test]
fn plan_list_and_graph_need_no_device() {
    let mut project = initialised();
    project.env.insert("OCL_ICD_VENDORS".into(), project.path("none").display().to_string());
    let sweep = json!({ "name": "blur", "permutations": 4, "valid": 3, "problems": 1 });
    assert_eq!(project.run("plan blur --set n=512 --json").exits(0).json()["sweeps"][0], sweep);
    project.run("list").exits(0).says("results/blur");
    let step = "[step.copy]\nrun = ['true']\ninputs = ['results/blur/y.npy']\n";
    project.write("graphrun.toml", project.read("graphrun.toml") + step);
    assert_eq!(project.run("graph --json").exits(0).json()["edges"], json!([[0, 1]]));
    project.run("make").exits(2).says("no OpenCL device was found").says("pocl-opencl-icd");
    // Without so much as a loader: the search for one ends at these.
    project.write("lib/libOpenCL.so", "");
    project.write("lib/libOpenCL.so.1", "");
    project.env.remove("OCL_ICD_VENDORS");
    project.env.insert("LD_LIBRARY_PATH".into(), project.path("lib").display().to_string());
    project.run("plan").exits(0);
    project.run("make").exits(2).says("pocl-opencl-icd");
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

#[test]
fn generated_files_know_the_commands_and_keys() {
    let project = Project::new(&[]);
    for what in ["bash", "zsh", "fish"] {
        project.run(&format!("generate {what}")).exits(0).says("remeasure");
    }
    project.run("generate man").exits(0).says(".TH").says("GRAPHRUN CACHE GC");
    let kernel = &project.run("generate schema").exits(0).json()["definitions"]["KernelTable"];
    assert_eq!(kernel["additionalProperties"], false);
    assert!(kernel["properties"]["use"]["description"].is_string());
}

#[test]
fn a_trace_has_a_slice_for_each_node_that_ran() {
    let project = crate::support::samples::scale();
    project.make("other --trace trace.json").executed("1 build, 1 run");
    let trace = project.json("trace.json");
    let names: Vec<_> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["name"].as_str().unwrap())
        .collect();
    for name in ["other: build other.cl", "compile", "other: run other.cl", "launch", "time"] {
        assert!(names.contains(&name), "{names:?}");
    }
}

#[test]
fn a_command_shows_and_takes_only_the_options_that_it_uses() {
    let project = initialised();
    for (command, used, unused) in [
        ("plan", "--set", "--budget 1"),
        ("export", "--set", "--with gemm"),
        ("list", "--command", "--device cpu"),
        ("build", "--budget", "--seed 1"),
        ("show --log", "--device", "--budget 1"),
        ("pack -o p", "--strategy", "--record"),
    ] {
        let help = project.run(&format!("{command} --help")).exits(0).says(used).stdout;
        let option = unused.split(' ').next().unwrap();
        assert!(!help.contains(option), "{help}");
        project.run(&format!("{command} {unused}")).exits(2).says(&format!("no use for {option}"));
    }
    project.run("graph --budget 1").exits(2).says("without --nodes");
    project.run("graph --budget 1 --nodes").exits(0);
    project.run("pack -o p --kernel k --seed 1").exits(2).says("no use for --seed");
}

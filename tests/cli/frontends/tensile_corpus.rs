//! Configs from Tensile's own repository, with the counts that Tensile computes for them.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::fixture::{Project, corpus};

const SEED: &str = "dgemm_asm_seed.yaml";

/// The entries of a JSON file that has one for each config.
fn entries(file: &Path) -> serde_json::Map<String, Value> {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

fn is_supported(traits: &Value) -> bool {
    let types = traits["types_in_out_compute"].as_array().unwrap().iter();
    let mut letters = types.flat_map(|types| types.as_str().unwrap().split('/'));
    traits["operation"] == json!(["GEMM"])
        && letters.all(|letter| ["s", "d", "h"].contains(&letter))
}

#[test]
fn plan_counts_as_tensile_does() {
    let Some(folder) = corpus("tensile") else { return };
    let (project, traits) = (Project::copy_of(&folder), entries(&folder.join("manifest.json")));
    for (file, groups) in entries(&folder.join("expected.json")) {
        let planned = project.run(&format!("plan --json {file}"));
        if !is_supported(&traits[&file]) {
            planned.exits(2).says("is not supported").says(&format!("{file}:"));
            continue;
        }
        let counts = |list: &Value, keys: [&str; 2]| -> Vec<_> {
            list.as_array().unwrap().iter().map(|item| keys.map(|key| item[key].clone())).collect()
        };
        assert_eq!(
            counts(&planned.exits(0).json()["sweeps"], ["permutations", "problems"]),
            counts(&groups, ["fork_permutations", "problem_count"]),
            "{file}"
        );
    }
}

#[test]
fn the_dgemm_config_validates_in_full_and_reruns_only_what_is_new() {
    let Some(folder) = corpus("tensile") else { return };
    let project = Project::copy_of(folder);
    project.make(SEED).executed("28 build, 168 run, 192 validate");
    assert_eq!(project.statuses("dgemm_asm_seed"), ["ok"; 168]);
    for trial in project.json("results/dgemm_asm_seed/results.json")["trials"].as_array().unwrap() {
        assert_eq!(trial["validated"], 2 * trial["problem"]["m"].as_u64().unwrap().pow(2));
    }
    project.make(SEED).executed("");
    project.edit(SEED, "[127,1,129]", "[127,1,130]");
    project.make(SEED).executed("56 run, 64 validate");
    // In the first group, which has two values each of WorkGroup and GlobalSplitU.
    project.write(SEED, project.read(SEED).replacen("#- [ 8, 8 ]", "- [ 2, 2 ]", 1));
    project.make(SEED).executed("4 build, 32 run, 32 validate");
}

/// Runs each supported config that `wanted` accepts, given its traits.
fn run_on_a_budget(budget: u64, wanted: impl Fn(&Value) -> bool) {
    let Some(folder) = corpus("tensile") else { return };
    let (project, mut ran) = (Project::copy_of(&folder), 0);
    for (file, traits) in entries(&folder.join("manifest.json")) {
        if is_supported(&traits) && wanted(&traits) {
            project.make(&format!("{file} --budget {budget} --set NumElementsToValidate=-1"));
            let statuses = project.statuses(file.trim_end_matches(".yaml"));
            assert!(statuses.iter().all(|status| status == "ok" || status == "skipped"), "{file}");
            ran += statuses.iter().filter(|status| *status == "ok").count();
        }
    }
    assert!(ran > 0);
}

#[test]
fn the_smallest_configs_run() {
    run_on_a_budget(1, |traits| {
        traits["raw_runs"].as_u64() < Some(20)
            && traits["largest_problem_flops"].as_f64() < Some(3e8)
    });
}

#[test]
#[ignore = "compiles hundreds of programs"]
fn every_config_that_suits_a_cpu_runs() {
    run_on_a_budget(4, |traits| traits["largest_problem_flops"].as_f64() < Some(1e10));
}

//! Configs from Tensile's own repository, with the counts that Tensile computes for them.

use std::path::Path;

use serde_json::Value;

use crate::support::fixture::{Project, corpus};

const SEED: &str = "dgemm_asm_seed.yaml";

/// The entries of a JSON file that has one for each config.
fn entries(file: &Path) -> serde_json::Map<String, Value> {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

#[test]
fn plan_counts_as_tensile_does() {
    for folder in ["tensile", "tensile-more"].into_iter().filter_map(corpus) {
        plans_as_expected(&folder);
    }
}

fn plans_as_expected(folder: &Path) {
    let project = Project::copy_of(folder);
    for (file, groups) in entries(&folder.join("expected.json")) {
        let planned = project.run(&format!("plan --json {file}"));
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

/// Runs each config that `wanted` accepts, given its traits.
fn run_on_a_budget(budget: u64, wanted: impl Fn(&Value) -> bool) {
    let Some(folder) = corpus("tensile") else { return };
    let (project, mut ran) = (Project::copy_of(&folder), 0);
    for (file, traits) in entries(&folder.join("manifest.json")) {
        if wanted(&traits) {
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

#[test]
fn contractions_and_further_types_are_validated() {
    let Some(project) = corpus("tensile-more").map(Project::copy_of) else { return };
    for name in ["3sum_simple", "double_complex_hip_cn", "test_zp_simple_2sum_zp_both"] {
        project.make(&format!("{name}.yaml --budget 1")).says(" validated");
        assert!(project.statuses(name).iter().all(|status| status == "ok"), "{name}");
    }
}

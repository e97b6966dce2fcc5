//! What is published and stored about a CK program.

use serde_json::json;

use super::{SMALL, in_c, printing, small};
use crate::support::fixture::files_under;

#[test]
fn results_are_verified_bundled_and_reported() {
    let project = printing("1");
    project.make(&format!("{SMALL} --record"));
    project.run("verify").exits(0).says("results/p is reproduced");
    project.run("report").exits(0);
    project.run("compare results results").exits(0);
    project.run("bundle -o b.tar.gz").exits(0);
    project.write("repo/program/p/data", "2");
    project.run("verify b.tar.gz").exits(0).says("results/p is reproduced");
    project.run("verify").exits(1).says("repo/program/p/data");
}

#[test]
fn results_name_their_machine_and_those_that_did_not_still_compare() {
    let project = small(json!({"run_cmd_main": "true"}), json!({}));
    project.make(SMALL);
    let compare_with = |name: &str, compute_units: u32| {
        let mut results = project.json("results/p/results.json");
        assert!(results["device"]["name"] != "the host" && results["device"]["compute_units"] != 0);
        results["device"]["name"] = name.into();
        results["device"]["compute_units"] = compute_units.into();
        project.write("old.json", results.to_string());
        project.run("compare old.json results/p")
    };
    compare_with("Another CPU", 4).exits(2).says("timed on different devices");
    compare_with("the host", 0).exits(0).says("did not record its machine");
}

#[test]
fn no_value_of_the_environment_is_stored_or_published() {
    let mut project = in_c("int main(void) { return 0; }", json!({}));
    project.edit(SMALL, "\"compiler,lang-c\"", "\"compiler,lang-c\",\"version_from\":[1]");
    project.env.insert("GRAPHRUN_CACHE".into(), project.path("store").display().to_string());
    for name in ["CUDA_VISIBLE_DEVICES", "PKG_CONFIG_PATH", "NVIDIA_API_KEY"] {
        project.env.insert(name.into(), "hush-hush".into());
    }
    project.env.insert("CC".into(), "gcc -DWORD=hush-hush".into());
    project.env.insert("CXX".into(), "gcc -DWORD=hush-hush".into());
    project.make(SMALL).executed("1 build, 1 run, 2 post");
    for (name, bytes) in files_under(&project.path("")) {
        assert!(!String::from_utf8_lossy(&bytes).contains("hush-hush"), "{name}");
    }

    project.env.insert("CC".into(), "gcc -DWORD=other".into());
    project.run(&format!("explain {SMALL}")).exits(0).says("variable CK_CC changed");
    assert_eq!(project.make(SMALL).ran("build"), 1);
    project.env.insert("CC".into(), "hush-hush".into());
    project
        .run(&format!("make {SMALL}"))
        .exits(2)
        .says("the program that $CC names is not on PATH");
}

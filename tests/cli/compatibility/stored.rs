//! What the last build of release 0.1.0 stored still opens. That build made every file in
//! `tests/stored-0.1.0` from the project there, so they must never be written anew.

use std::fs;
use std::path::Path;

use graphrun_kernels::{Registry, default_context};

use crate::support::fixture::{CHECKOUT, Outcome, Project, not_run};

const STORED: &str = "tests/stored-0.1.0";

fn sources() -> Project {
    Project::copy_of(Path::new(STORED).join("project"))
}

fn stored(name: &str) -> String {
    format!("{CHECKOUT}/{STORED}/{name}")
}

fn unpack(project: &Project, archive: &str, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    let mut tar = project.program("tar");
    tar.args(["--strip-components=1", "-xzf", &stored(archive), "-C"]).arg(folder);
    Outcome::from(tar.output().unwrap()).exits(0);
}

/// The sources with their results, which the bundle holds as they were published.
fn with_results() -> Project {
    let project = sources();
    unpack(&project, "bundle.tar.gz", &project.path(""));
    fs::remove_file(project.path("graphrun-bundle.json")).unwrap();
    project
}

/// A program is built for one device and driver, so only there can a stored one be a hit.
#[track_caller]
fn assert_nothing_compiled(project: &Project, made: &Outcome) {
    assert_eq!(project.statuses("scale"), ["ok"; 4]);
    let [then, now] = [&with_results(), project]
        .map(|project| project.json("results/scale/results.json")["device"].clone());
    if ["name", "platform", "driver"].into_iter().all(|key| then[key] == now[key]) {
        assert!(!made.stderr.contains("warning"), "{}", made.stderr);
        assert_eq!(made.ran("build"), 0);
    } else {
        not_run::<()>("the stored programs are for another device");
    }
}

#[test]
fn a_stored_program_is_not_compiled_again() {
    let project = sources();
    unpack(&project, "store.tar.gz", &project.store());
    project.run("cache verify").exits(0).says("are sound; no damage");
    assert_nothing_compiled(&project, &project.make(""));
}

#[test]
fn a_packed_program_is_not_compiled_again() {
    let project = sources();
    let made = project.make(&format!("--pack '{}'", stored("scale.pack")));
    assert_nothing_compiled(&project, &made);
    // On another device, this warning comes only after the whole pack was checked and decoded.
    assert!(made.ran("build") == 0 || made.stderr.contains("scale.pack: it was built for the"));
}

#[test]
fn a_bundle_verifies() {
    let verified = Project::new(&[]).run(&format!("verify '{}'", stored("bundle.tar.gz")));
    verified.exits(0).says("2 of 3 targets reproduced; no file differs");
}

#[test]
fn results_are_compared_reported_and_verified() {
    let project = with_results();
    project.run("compare results results").exits(0).says("scale");
    project.run("report").exits(0);
    let outputs = &project.json("results/scale/provenance.json")["outputs"];
    let (page, outputs) = (project.read("results/report.html"), outputs.as_object().unwrap());
    assert!(page.contains("PER_ITEM") && !outputs.is_empty());
    assert!(outputs.values().all(|digest| page.contains(digest.as_str().unwrap())));
    project.run("verify").exits(0).says("3 of 3 targets reproduced");
}

#[test]
fn an_application_builds_the_winners_of_best_json() {
    let project = with_results();
    let registry = Registry::builder().store(project.store()).open(default_context().unwrap());
    let (registry, best) = (registry.unwrap(), project.json("results/scale/best.json"));
    for (index, tuned) in [(0, 16), (1, 64)] {
        let winner =
            registry.winner(project.path("results/scale"), &[("n", tuned as f64)]).unwrap();
        let per_item = best["winners"][index]["params"]["PER_ITEM"].as_u64().unwrap();
        assert_eq!(winner.params["PER_ITEM"], per_item as f64);
        assert_eq!(winner.launches[0].global, [tuned / per_item as usize]);
    }
}

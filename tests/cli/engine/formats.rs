//! Results of the first release still open, and those of a later one are refused untouched.

use std::path::Path;

use crate::support::fixture::{CHECKOUT, Project, files_under};

/// `format-1` is an unpacked bundle as release 0.1.0 wrote it. It must never be written anew.
fn first_release() -> Project {
    let project = Project::new(&[]);
    for (name, bytes) in files_under(&Path::new(CHECKOUT).join("tests/format-1")) {
        project.write(&name, bytes);
    }
    project
}

#[test]
fn results_of_the_first_release_still_open() {
    let project = first_release();
    project.run("compare results results").exits(0).says("count");
    project.run("report").exits(0);
    let page = project.read("results/report.html");
    let recorded = project.json("results/count/provenance.json");
    assert!(
        page.contains("PER_ITEM") && page.contains(recorded["outputs"]["y.npy"].as_str().unwrap())
    );
    project.run("verify").exits(0).says("1 of 1 target reproduced");
}

#[test]
fn a_newer_format_is_refused_untouched() {
    for (file, lines) in [
        ("results/count/results.json", &["compare results results", "report"][..]),
        ("results/count/provenance.json", &["report", "verify", "bundle"]),
        ("graphrun-bundle.json", &["verify", "verify ../b.tar.gz"]),
    ] {
        let project = first_release();
        if file.starts_with("results") {
            std::fs::remove_file(project.path("graphrun-bundle.json")).unwrap();
        }
        project.edit(file, "\"format\": 1", "\"format\": 2");
        let tar =
            project.program("tar").args(["-czf", "../b.tar.gz", "-C", "..", "project"]).status();
        assert!(tar.unwrap().success());
        let before = files_under(&project.path(""));
        for line in lines {
            project.run(line).exits(2).says("format 2").says("upgrade graphrun");
            assert!(files_under(&project.path("")) == before, "{line} changed the project");
        }
    }
}

//! graphrun takes away what it published, and nothing else.

use std::fs;

use crate::support::fixture::Project;
use crate::support::pipeline::results;

fn step(script: &str, outputs: &str) -> String {
    format!("[step.s]\nrun = ['sh', '-c', '{script}']\noutputs = [{outputs}]\n")
}

fn made() -> Project {
    let manifest = step("mkdir d; echo 1 | tee a b d/c", "'a', 'b', 'd'");
    let project = Project::new(&[("graphrun.toml", &manifest)]);
    project.make("");
    project
}

fn names(project: &Project) -> Vec<String> {
    results(project).into_keys().collect()
}

#[test]
fn other_files_survive_a_change_a_failure_and_the_targets_removal() {
    let mine = ["notes", "other/x", "s/d/mine", "s/notes"];
    let changed = step("echo 2 > e", "'e'");
    for (manifest, published) in
        [(changed, &["s/e"][..]), (step("false", "'a'"), &[]), (String::new(), &[])]
    {
        let project = made();
        mine.iter().for_each(|name| project.write(&format!("results/{name}"), "mine"));
        project.write("graphrun.toml", manifest);
        project.run("make");
        let mut expected = [&mine, published].concat();
        expected.sort();
        assert_eq!(names(&project), expected);
    }
}

#[test]
fn a_failure_renames_what_could_pass_for_a_result_but_is_not_ours() {
    let project = made();
    project.write("results/s/a", "edited");
    project.write("results/s/a.stale", "older");
    project.write("graphrun.toml", step("false", "'a', 'b'"));
    project.run("make").exits(1).says("results/s/a.stale.stale");
    assert_eq!(names(&project), ["s/a.stale", "s/a.stale.stale"]);
    assert_eq!(project.read("results/s/a.stale.stale"), "edited");

    let fresh = Project::new(&[("graphrun.toml", &step("false", "'a'")), ("results/s/a", "mine")]);
    fresh.run("make").exits(1);
    assert_eq!(fresh.read("results/s/a.stale"), "mine");
}

#[test]
fn a_link_in_a_results_place_is_not_written_through() {
    let project = made();
    project.write("precious", "mine");
    fs::remove_file(project.path("results/s/a")).unwrap();
    std::os::unix::fs::symlink("../../precious", project.path("results/s/a")).unwrap();
    project.make("").executed("");
    assert_eq!([project.read("precious"), project.read("results/s/a")], ["mine", "1\n"]);
}

#[test]
fn what_a_killed_run_published_is_taken_away_when_the_edit_is_reverted() {
    let project = made();
    let original = project.read("graphrun.toml");
    let more = step("mkdir d; echo 1 | tee a b d/c e", "'a', 'b', 'd', 'e'");
    let new =
        "[step.t]\nrun = ['cp', 'results/s/e', 'f']\ninputs = ['results/s/e']\noutputs = ['f']\n";
    let killer = "[step.u]\nrun = ['sh', '-c', 'kill -KILL $PPID']\ninputs = ['results/t/f']\n";
    project.write("graphrun.toml", more + new + killer);
    assert_eq!(project.run("make").status, None);
    assert_eq!(names(&project), ["s/a", "s/b", "s/d/c", "s/e", "t/f"]);
    project.write("graphrun.toml", original);
    project.make("").executed("");
    assert_eq!(names(&project), ["s/a", "s/b", "s/d/c"]);
}

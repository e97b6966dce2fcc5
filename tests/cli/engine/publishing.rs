//! graphrun takes away what it published, and nothing else.

use std::fs;

use rustix::fs::XattrFlags;

use crate::support::fixture::{Project, files_under};
use crate::support::pipeline::results;
use crate::support::samples::sweep;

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
    let renamed = changed.replace("step.s", "step.t");
    for (manifest, published) in
        [(changed, &["s/e"][..]), (step("false", "'a'"), &[]), (renamed, &["t/e"])]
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
fn a_failure_saves_what_could_pass_for_a_result_but_is_not_ours() {
    let project = made();
    project.write("results/s/a", "edited");
    project.write("graphrun.toml", step("false", "'a', 'b'"));
    project.run("make").exits(1).says("graphrun-saved/s/1/a");
    assert!(!project.path("results/s").exists());
    assert_eq!(project.read("graphrun-saved/s/1/a"), "edited");

    let fresh =
        Project::new(&[("graphrun.toml", &step("false", "'d'")), ("results/s/d/a", "mine")]);
    fresh.run("make").exits(1);
    assert_eq!(fresh.read("graphrun-saved/s/1/d/a"), "mine");
}

#[test]
fn files_that_an_earlier_release_saved_leave_the_state_folder() {
    let project = made();
    project.write("graphrun-saved/s/1/d/c", "first");
    project.write(".graphrun/replaced/s/1/d/c", "second");
    project.make("").executed("").says("graphrun-saved/s/2/d/c");
    assert_eq!(
        Vec::from_iter(files_under(&project.path("graphrun-saved")).into_values()),
        ["first", "second"].map(str::as_bytes)
    );
    assert!(!project.path(".graphrun/replaced").exists());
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

#[test]
fn a_file_that_a_result_replaces_is_saved_if_the_user_wrote_it() {
    let project = made();
    for (number, text) in [(1, "edited"), (2, "edited again")] {
        project.write("results/s/a", text);
        let saved = format!("graphrun-saved/s/{number}/a");
        project.make("").executed("").says(&saved);
        assert_eq!([project.read(&saved), project.read("results/s/a")], [text, "1\n"]);
    }

    // The user's own `e` is in the way, `a` is no longer produced, and `b` is graphrun's.
    project.write("results/s/a", "edited");
    project.write("results/s/e", "mine");
    project.write("graphrun.toml", step("echo 2 | tee b e", "'b', 'e'"));
    project.make("");
    assert_eq!(names(&project), ["s/b", "s/e"]);
    let saved = files_under(&project.path("graphrun-saved/s"));
    assert_eq!(Vec::from_iter(saved.keys()), ["1/a", "1/e", "2/a", "3/a"]);
    assert_eq!(saved["1/e"], b"mine");
}

#[test]
fn edited_timings_survive_a_failure_even_without_the_snapshot() {
    let project = sweep("", "[1]");
    project.make("");
    let edited = ["best.h", "provenance.json", "results.csv"];
    for name in edited.map(|name| format!("results/k/{name}")) {
        project.write(&name, project.read(&name) + " \n");
    }
    fs::remove_dir_all(project.path(".graphrun")).unwrap();
    project.write("k.cl", "junk");
    project.run("make").exits(1);
    for name in edited {
        assert!(project.read(&format!("graphrun-saved/k/1/{name}")).ends_with(" \n"));
    }
    assert!(names(&project).is_empty());
}

#[test]
fn a_removed_target_loses_its_results_whichever_target_is_made() {
    let project = made();
    project.edit("graphrun.toml", "step.s", "step.t");
    project.make("t").says("removing results/s, which graphrun.toml no longer defines");
    assert_eq!(names(&project), ["t/a", "t/b", "t/d/c"]);
}

#[test]
fn a_removed_target_loses_its_results_even_without_the_snapshot() {
    let project = sweep("", "[1]");
    project.make("");
    // A copy has no marks, as after a clone. The one under another name is the user's.
    for (name, bytes) in files_under(&project.path("results/k")) {
        fs::remove_file(project.path(&format!("results/k/{name}"))).unwrap();
        project.write(&format!("results/k/{name}"), &bytes);
        project.write(&format!("results/backup/{name}"), &bytes);
    }
    let backup = files_under(&project.path("results/backup"));
    fs::remove_dir_all(project.path(".graphrun")).unwrap();
    project.write("graphrun.toml", step("echo 1 > a", "'a'"));
    project.make("");
    assert!(!project.path("results/k").exists());
    assert!(files_under(&project.path("results/backup")) == backup);

    if rustix::fs::setxattr(project.path("k.cl"), "user.probe", b"", XattrFlags::empty()).is_ok() {
        fs::remove_dir_all(project.path(".graphrun")).unwrap();
        project.write("graphrun.toml", step("echo 1 > a", "'a'").replace("step.s", "step.t"));
        project.make("");
        assert!(!project.path("results/s").exists());
    }
}

#[test]
fn results_go_with_the_file_that_defined_them() {
    let project = made();
    project.write("more.toml", step("echo 1 > a", "'a'").replace("step.s", "step.m"));
    project.make("more.toml");
    project.make("");
    assert!(project.path("results/m/a").exists());
    fs::remove_file(project.path("more.toml")).unwrap();
    project.make("").executed("").says("removing results/m");
    assert_eq!(names(&project), ["s/a", "s/b", "s/d/c"]);
}

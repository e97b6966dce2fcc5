//! Which project a command works on, and where projects end.

use std::os::unix::fs::symlink;

use crate::support::fixture::Project;
use crate::support::samples::{MANIFEST, scale};

fn step(name: &str) -> String {
    format!("[step.{name}]\nrun = ['sh', '-c', 'echo {name} > o']\noutputs = ['o']\n")
}

#[test]
fn a_command_in_a_subfolder_works_on_the_project_that_it_belongs_to() {
    let project = Project::new(&[
        (MANIFEST, &format!("include = ['part/graphrun.toml']\n{}", step("top"))),
        ("part/graphrun.toml", &step("part")),
        ("part/deep/notes", ""),
        ("apart/graphrun.toml", &step("apart")),
    ]);
    project.make("-C part/deep results/part --junit junit.xml").executed("1 post");
    assert!(project.path("part/deep/junit.xml").exists());
    project.make("-C part ../results/top/o").executed("1 post").says("working in");
    project.run("-C part bundle").exits(0).says("part/graphrun-bundle.tar.gz: 2 targets");
    project.make("-C results/top").executed("");
    assert!(!project.path("part/results").exists());

    project.make("-C apart");
    assert!(project.path("apart/results/apart/o").exists());
    project.write("part/deep/own.toml", step("own"));
    project.make("-C part/deep own.toml");
    assert!(project.path("part/deep/results/own/o").exists());
}

#[test]
fn files_that_define_the_same_target_are_not_made_together() {
    let project = Project::new(&[("a.toml", &step("s")), ("b.toml", &step("s"))]);
    project
        .run("make a.toml b.toml")
        .exits(2)
        .says("a.toml and b.toml would both publish results/s");
    assert!(!project.path("results").exists());
    project.write("b.toml", step("t"));
    project.make("a.toml b.toml a.toml").executed("2 post");
}

#[test]
fn a_result_of_another_project_is_refused_until_that_project_is_included() {
    let project = scale();
    project.write("../other/graphrun.toml", step("made"));
    project.make("-C ../other");
    let theirs = project.path("../other/results/made");
    symlink(&theirs, project.path("linked")).unwrap();
    project.edit(MANIFEST, "x.npy", "../other/results/made/o");
    let reading = |name, path: &str, inputs| {
        format!(
            "[step.{name}]\nrun = ['cp', '{path}', 'o']\ninputs = [{inputs}]\noutputs = ['o']\n"
        )
    };
    let steps = reading("linked", "linked/o", "'linked'")
        + &reading("unnamed", &format!("{}/o", theirs.display()), "");
    project.write(MANIFEST, project.read(MANIFEST) + &steps);
    for target in ["scale", "linked", "unnamed"] {
        let refused = project.run(&format!("make {target}")).exits(2);
        refused
            .says("a result of another project")
            .says("other/graphrun.toml to this project's `include`");
    }

    let user = reading("user", "results/made/o", "'results/made'");
    project.write(MANIFEST, format!("include = ['../other/graphrun.toml']\n{user}"));
    project.edit("../other/graphrun.toml", "echo made", "echo edited");
    project.make("user");
    assert_eq!(project.read("results/user/o"), "edited\n");
}

#[test]
fn only_a_project_has_results() {
    let lister =
        "[step.s]\nrun = ['sh', '-c', 'find sub -type f > o']\ninputs = ['sub']\noutputs = ['o']";
    let project = Project::new(&[(MANIFEST, lister), ("sub/results/data", "")]);
    project.make("");
    assert_eq!(project.read("results/s/o"), "sub/results/data\n");
    project.write("sub/graphrun.toml", "");
    project.make("");
    assert_eq!(project.read("results/s/o"), "sub/graphrun.toml\n");

    // A project that was fetched lies in another's results, and still reads its own files.
    project.write("results/fetched/graphrun.toml", lister);
    project.write("results/fetched/sub/file", "");
    project.make("-C results/fetched");
    assert_eq!(project.read("results/fetched/results/s/o"), "sub/file\n");
}

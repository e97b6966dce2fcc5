//! Nothing that an earlier run or a build by hand has left can help a command.

use serde_json::json;

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;
use crate::support::toolchain::Toolchain;

/// A program that runs a line of shell for `V` = 1 and 2, and must write `right` to `y`.
fn program(line: &str, more: &str) -> Project {
    let run = json!(["sh", "-c", line]);
    let manifest = format!(
        "[program.p]\nrun = {run}\ntiming.repeats = 1\ntune.params.V = [1, 2]\ncheck.y.file = 'want'\n{more}"
    );
    let mut project = Project::new(&[(MANIFEST, &manifest), ("want", "right\n")]);
    project.write("../home/.config/tool/setting", "right\n");
    project.env.insert("HOME".into(), project.root.path().join("home").display().to_string());
    project
}

#[test]
fn a_binary_that_was_built_by_hand_is_built_again() {
    for build in
        [r#"["make", "-C", "src"]"#, r#"["sh", "-c", "test -e src/digits || make -C src"]"#]
    {
        let toolchain = Toolchain::new();
        let project = toolchain.project();
        project.edit(MANIFEST, r#"["make", "-C", "src"]"#, build);
        assert!(project.program("make").args(["-sC", "src"]).status().unwrap().success());
        toolchain.install("include/number.h", 7);
        project.make("");
        assert_eq!(project.read("results/digits/digits.txt"), "171", "{build}");
    }
}

#[test]
fn an_old_output_in_an_input_folder_passes_no_check() {
    let project =
        program("test {V} = 1 || echo right > data/y", "inputs = ['data']\noutputs = ['data/y']");
    project.edit(MANIFEST, "check.y", "check.'data/y'");
    project.write("data/y", "right\n");
    project.make("");
    assert_eq!(project.statuses("p"), ["wrong", "ok"]);
}

#[test]
fn what_a_run_writes_under_home_is_gone_afterwards() {
    for file in [".cache/answer", "answer", ".config/tool/answer"] {
        let line = format!("test {{V}} = 2 || echo right > ~/{file}; cat ~/{file} > y; true");
        let project = program(&line, "outputs = ['y']");
        project.make("");
        assert_eq!(project.statuses("p"), ["ok", "wrong"], "{file}");
        assert!(!project.path("../home").join(file).exists());
    }
}

#[test]
fn the_users_own_files_under_home_can_be_read_and_are_watched() {
    let line = ": {V}; cat ~/.config/tool/setting > y; echo more >> ~/.config/tool/setting";
    let project = program(line, "outputs = ['y']");
    project.make("");
    assert_eq!(project.statuses("p"), ["ok", "ok"]);
    assert_eq!(project.read("../home/.config/tool/setting"), "right\n");
    project.write("../home/.config/tool/setting", "other\n");
    project.run("make").exits(1).says("differs from its reference");
}

#[test]
fn a_kill_is_confirmed_before_it_is_blamed() {
    let line = "if test {V} = 2 || mkdir $ONCE; then kill -9 $$; fi; echo right > y";
    let project = program(line, "outputs = ['y']\n");
    let once = format!("env.ONCE = {:?}\n", project.root.path().join("once"));
    project.write(MANIFEST, project.read(MANIFEST) + &once);
    project.make("");
    assert_eq!(project.statuses("p"), ["ok", "crash"]);
}

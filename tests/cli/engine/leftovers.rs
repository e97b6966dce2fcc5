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
fn a_header_or_archive_that_was_made_by_hand_is_made_again() {
    let header = "y: h\n\tcat h > ../y\nh:\n\techo $(WORD) > h\n";
    let archive = "y:\n\ttouch $(WORD)\n\tar rc lib.a $(WORD)\n\tar t lib.a > ../y\n";
    for (file, rules, more) in [
        ("Makefile", header, "env.MAKEFLAGS = '-j2'"),
        ("rules", header, ""),
        ("Makefile", &format!("all: obj y\nobj:\n\tmkdir obj\n{header}"), ""),
        ("Makefile", archive, ""),
    ] {
        let run = json!(["make", "-C", "src", "-f", file, "WORD=new"]);
        let step = format!("[step.s]\nrun = {run}\ninputs = ['src']\noutputs = ['y']\n{more}");
        let project = Project::new(&[(MANIFEST, &step), (&format!("src/{file}"), rules)]);
        let by_hand = project.program("make").args(["-sC", "src", "-f", file, "WORD=old"]).status();
        assert!(by_hand.unwrap().success());
        project.write("src/obj/old.txt", "");
        project.make("");
        assert_eq!(project.read("results/s/y"), "new\n", "{rules}");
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
    for file in [".cache/answer", "answer", ".config/tool/answer", "scratch/answer"] {
        let path = format!("$(realpath ~/{file})");
        let line = format!("test {{V}} = 2 || echo right > {path}; cat {path} > y; true");
        let project = program(&line, "outputs = ['y']");
        project.write("../disk/other", "");
        std::os::unix::fs::symlink("../disk", project.path("../home/scratch")).unwrap();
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
fn files_under_home_are_ordinary_files_and_no_command_harms_them() {
    for line in [
        "cat $(find ~/.config -type f) > y",
        "tar -cC ~ .config > all && tar -xOf all > y",
        "cp -r ~/.config copy; cat copy/tool/setting > y; echo other > copy/tool/setting",
        "mv ~/.config ~/moved; cat ~/moved/tool/setting > y",
        "cat ~/link/setting > y; chmod 400 ~/link/setting; rm -r ~/link/ ~/.config; true",
        "! ls -R ~ | grep absent && cat ~/.local/lib/package > y",
    ] {
        let project = program(&format!(": {{V}}; {line}"), "outputs = ['y']");
        project.write("../home/.local/lib/package", "right\n");
        std::os::unix::fs::symlink(".config/tool", project.path("../home/link")).unwrap();
        let setting = project.path("../home/.config/tool/setting");
        project.make("");
        assert_eq!(project.statuses("p"), ["ok", "ok"], "{line}");
        assert_eq!(std::fs::read_to_string(&setting).unwrap(), "right\n", "{line}");
        assert!(!setting.metadata().unwrap().permissions().readonly(), "{line}");
    }
}

#[test]
fn a_path_under_home_that_a_build_writes_down_still_leads_there() {
    for line in
        ["ls ~/.config/tool/* > list", "ln -s ~/.config link; echo link/tool/setting > list"]
    {
        let build = json!(["sh", "-c", line]);
        let project =
            program(": {V}; cat $(cat list) > y", &format!("outputs = ['y']\nbuild = {build}"));
        project.make("");
        assert_eq!(project.statuses("p"), ["ok", "ok"], "{line}");
    }
}

#[test]
fn a_timed_run_finds_the_files_that_the_checked_run_only_listed() {
    let is_timed = "grep -q 'TracerPid:.0' /proc/self/status";
    let line = format!(
        "ls ~/.config/tool; echo right > y; ! {is_timed} || cmp y ~/.config/tool/setting || exit {{V}}"
    );
    let project = program(&line, "outputs = ['y']");
    project.make("");
    assert_eq!(project.statuses("p"), ["ok", "ok"]);
}

#[test]
fn a_program_without_a_build_uses_nothing_that_was_made_by_hand() {
    let project = program("make -sC src V={V}", "inputs = ['src']\noutputs = ['y']");
    project.write(
        "src/Makefile",
        "all: h\n\tcp h ../y\nh:\n\ttest $(V) = 2 && echo right > h || echo no > h\n",
    );
    project.write("src/h", "right\n");
    project.make("");
    assert_eq!(project.statuses("p"), ["wrong", "ok"]);
}

#[test]
fn a_kill_of_a_child_in_a_timed_run_is_confirmed_too() {
    let is_timed = "grep -q 'TracerPid:.0' /proc/self/status";
    let line = format!(
        "echo right > y; if {is_timed} && mkdir $ONCE; then sh -c 'kill -9 $$' || exit {{V}}; fi"
    );
    let project = program(&line, "outputs = ['y']\n");
    let once = format!("env.ONCE = {:?}\n", project.root.path().join("once"));
    project.write(MANIFEST, project.read(MANIFEST) + &once);
    project.make("");
    assert!(project.path("../once").exists());
    assert_eq!(project.statuses("p"), ["ok", "ok"]);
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

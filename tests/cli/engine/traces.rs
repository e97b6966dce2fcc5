//! A command runs again when something that it used has changed, and only then.

use std::fs;

use serde_json::json;

use crate::support::fixture::{BINARY, CHECKOUT, Outcome, Project, files_under};
use crate::support::samples::MANIFEST;
use crate::support::toolchain::{PARTS, Toolchain};

const ANSWER: &str = "results/answer/answer.txt";

/// A project whose step `s` runs a line of shell. `$OUTSIDE` is a folder beside the project.
fn shell(line: &str) -> Project {
    let project = Project::new(&[("../outside/.keep", "")]);
    let (run, outside) = (json!(["sh", "-c", line]), project.root.path().join("outside"));
    let step = format!("[step.s]\nrun = {run}\noutputs = ['o']\nenv.OUTSIDE = {outside:?}\n");
    project.write(MANIFEST, step);
    project
}

#[test]
fn a_new_tool_header_library_or_package_is_named_and_reruns_what_uses_it() {
    let toolchain = Toolchain::new();
    let project = toolchain.project();
    project.make("").executed("1 build, 1 run, 1 post");
    let reruns = ["1 build, 1 run, 1 post"; 3].into_iter().chain(["1 post"]);
    for ((part, executed), answer) in PARTS.iter().zip(reruns).zip(["2111", "2211", "2221", "2222"])
    {
        toolchain.install(part, 2);
        project.run("explain").exits(0).says(&format!("{part} changed"));
        project.make("").executed(executed);
        assert_eq!(project.read(ANSWER), answer);
    }
    PARTS.iter().for_each(|part| toolchain.install(part, 1));
    project.make("").executed("");
    assert_eq!(project.read(ANSWER), "1111");
}

#[test]
fn a_failure_is_remembered_only_until_the_missing_header_is_installed() {
    let toolchain = Toolchain::new();
    let project = toolchain.project();
    fs::remove_file(toolchain.path("include/number.h")).unwrap();
    project.run("make --json").exits(1).says("number.h").executed("1 build");
    project.run("make --json").exits(1).says("number.h").executed("");
    toolchain.install("include/number.h", 5);
    project.make("");
    assert_eq!(project.read(ANSWER), "1511");
}

#[test]
fn what_a_command_lists_misses_or_follows_counts_too() {
    type Change = fn(&Project);
    let relink: Change = |project| {
        fs::remove_file(project.path("../outside/link")).unwrap();
        std::os::unix::fs::symlink("b", project.path("../outside/link")).unwrap();
    };
    let add: Change = |project| project.write("../outside/c", "C");
    let add_folder: Change = |project| project.write("../outside/c/other", "");
    for (line, change, before, after) in [
        ("ls $OUTSIDE > o", add, "a\nb\nlink\n", "a\nb\nc\nlink\n"),
        ("cat $OUTSIDE/c > o || echo none > o", add, "none\n", "C"),
        ("(cd $OUTSIDE && test -e c; echo $?) > o", add, "1\n", "0\n"),
        (
            "touch $OUTSIDE/.lock; ls $OUTSIDE > o; rm $OUTSIDE/.lock",
            add,
            "a\nb\nlink\n",
            "a\nb\nc\nlink\n",
        ),
        ("dd if=/dev/null of=$OUTSIDE/c/log 2> /dev/null; echo $? > o", add_folder, "1\n", "0\n"),
        (
            "cat $OUTSIDE/a > o; touch $OUTSIDE/a",
            |project| project.write("../outside/a", "Z"),
            "A",
            "Z",
        ),
        ("cat $OUTSIDE/link > o", relink, "A", "B"),
        ("readlink $OUTSIDE/link > o", relink, "a\n", "b\n"),
        ("ln -s $OUTSIDE/link o", relink, "A", "B"),
    ] {
        let project = shell(line);
        project.write("../outside/a", "A");
        project.write("../outside/b", "B");
        std::os::unix::fs::symlink("a", project.path("../outside/link")).unwrap();
        project.make("");
        assert_eq!(project.read("results/s/o"), before, "{line}");
        change(&project);
        project.make("").executed("1 post");
        assert_eq!(project.read("results/s/o"), after, "{line}");
    }
}

#[test]
fn a_link_to_a_folder_counts_however_the_command_passes_it() {
    for line in ["cd $OUTSIDE/current; cat f > $OLDPWD/o", "cat $OUTSIDE/current/* > o"] {
        let project = shell(line);
        project.write("../outside/1/f", "1");
        project.write("../outside/2/f", "2");
        std::os::unix::fs::symlink("stable", project.path("../outside/current")).unwrap();
        for version in ["1", "2"] {
            std::os::unix::fs::symlink(version, project.path("../outside/stable")).unwrap();
            project.make("").executed("1 post");
            assert_eq!(project.read("results/s/o"), version, "{line}");
            fs::remove_file(project.path("../outside/stable")).unwrap();
        }
    }
}

#[test]
fn a_write_that_fails_is_tried_again_once_its_obstacle_has_gone() {
    let project = shell("mkdir $OUTSIDE/lock && rmdir $OUTSIDE/lock; echo $? > o");
    fs::create_dir(project.path("../outside/lock")).unwrap();
    project.make("");
    fs::remove_dir(project.path("../outside/lock")).unwrap();
    project.make("").executed("1 post");
    assert_eq!(project.read("results/s/o"), "0\n");
}

#[test]
fn a_folder_of_logs_that_a_command_lists_and_fills_is_no_input() {
    let project = shell("n=$(ls $OUTSIDE | wc -l); echo > $OUTSIDE/$n.log; echo > o");
    project.make("");
    project.write("../outside/other.log", "");
    project.make("").executed("");
}

#[test]
fn a_program_with_a_sanitizer_runs_and_is_labelled() {
    let project = shell("echo 'int main() {}' | cc -fsanitize=address -xc - && ./a.out > o");
    project.make("").says("uses ptrace itself");
}

#[test]
fn harmless_changes_repeat_nothing() {
    let toolchain = Toolchain::new();
    let mut project = toolchain.project();
    project.make("");
    for name in ["src/.digits.c.swp", "src/digits.c~", "src/__pycache__/a.pyc", "src/NOTES"] {
        project.write(name, "new");
    }
    toolchain.install("py/unused.txt", 1);
    toolchain.install("include/number.h", 1);
    let longer = format!("/nowhere:{}", project.env["PATH"]);
    let variables = [("PATH", &*longer), ("EDITOR", "vi"), ("NVIDIA_API_KEY", "secret")];
    project.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    // `make` lists its folder, and Python the folders of its packages.
    assert_eq!(project.make("").ran("run"), 0);
    fs::remove_file(project.path("src/NOTES")).unwrap();
    fs::remove_file(toolchain.path("py/unused.txt")).unwrap();
    project.make("").executed("");

    project.edit("src/Makefile", "digits:", "# The binary stays the same.\ndigits:");
    project.make("").executed("1 build");
}

#[test]
fn a_moved_project_and_a_second_store_behind_a_shared_cache_repeat_nothing() {
    let (toolchain, shared) = (Toolchain::new(), tempfile::tempdir().unwrap());
    let mut first = toolchain.project();
    first.env.insert("GRAPHRUN_SHARED_CACHE".into(), shared.path().display().to_string());
    first.make("").executed("1 build, 1 run, 1 post");

    let mut second = Project::copy_of(first.path(""));
    second.env.clone_from(&first.env);
    second.make("").executed("");
    assert_eq!(second.read(ANSWER), "1111");

    let moved = first.root.path().join("moved");
    fs::rename(first.path(""), &moved).unwrap();
    fs::remove_dir_all(moved.join(".graphrun")).unwrap();
    let made = first.command("make --json").current_dir(&moved).output().unwrap();
    Outcome::from(made).exits(0).executed("");

    // The shared outcomes hold only where the same files are installed.
    toolchain.install("lib/libnumber.so", 3);
    let mut third = Project::copy_of(second.path(""));
    third.env.clone_from(&first.env);
    third.make("");
    assert_eq!(third.read(ANSWER), "1131");
}

#[test]
fn with_ptrace_denied_everything_runs_and_is_labelled_and_nothing_is_shared() {
    let (toolchain, shared) = (Toolchain::new(), tempfile::tempdir().unwrap());
    let mut project = toolchain.project();
    project.env.insert("GRAPHRUN_SHARED_CACHE".into(), shared.path().display().to_string());
    let (source, denier) = (format!("{CHECKOUT}/tests/cli/support/no_ptrace.c"), "../no_ptrace");
    assert!(project.program("cc").args([&source, "-o", denier]).status().unwrap().success());
    let denied = || {
        let mut command = project.program(&project.path(denier).display().to_string());
        Outcome::from(command.args([BINARY, "make", "--json"]).output().unwrap()).exits(0)
    };
    let made = denied().executed("1 build, 1 run, 1 post");
    assert_eq!(made.stderr.matches("warning: this system").count(), 1, "{}", made.stderr);
    assert_eq!(project.read(ANSWER), "1111");
    assert!(project.json("results/digits/provenance.json")["untraced"].is_string());
    assert!(files_under(shared.path()).keys().all(|name| !name.contains("records/")));
    denied().executed("").says("untraced");
    project.edit("src/digits.c", "%d%d%d", "%d%d%d-");
    denied();
    assert_eq!(project.read(ANSWER), "111-1");

    // Once tracing is allowed, nothing that was untraced is trusted.
    project.make("").executed("1 build, 1 run, 1 post");
    assert!(project.json("results/digits/provenance.json")["untraced"].is_null());
}

#[test]
fn no_sample_is_taken_under_the_tracer() {
    let line = "grep -q 'TracerPid:.0' /proc/self/status && t={T} || t=1000; echo {\\\"time_ms\\\": $t} > m";
    for params in ["vars.T = 2", "tune.params.T = [2, 3]"] {
        let run = json!(["sh", "-c", line]);
        let timing = "timing = { warmup = 0, repeats = 2 }";
        let manifest = format!("[program.p]\nrun = {run}\nmeasurements = 'm'\n{timing}\n{params}");
        let project = Project::new(&[(MANIFEST, &manifest)]);
        project.make("").says("2.000 ms");
        let results = project.read("results/p/results.json");
        assert!(!results.contains("1000.0"), "{results}");
    }
}

#[test]
fn a_file_that_changes_during_a_run_is_not_taken_for_what_the_run_read() {
    let project = shell(
        "cat $OUTSIDE/a > o; touch $OUTSIDE/read; until test -e $OUTSIDE/go; do sleep 0.02; done",
    );
    project.write("../outside/a", "old");
    let mut make = project.command("make -q").spawn().unwrap();
    while !project.path("../outside/read").exists() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    project.write("../outside/a", "new");
    project.write("../outside/go", "");
    assert!(make.wait().unwrap().success());
    project.make("").executed("1 post");
    assert_eq!(project.read("results/s/o"), "new");
}

//! What a step runs, and what it says of the usual mistakes.

use std::os::unix::fs::PermissionsExt;

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

fn step(keys: &str) -> Project {
    let manifest = format!("[step.s]\n{keys}\n[step.a]\nrun = ['touch', 'a']\noutputs = ['a']\n");
    Project::new(&[(MANIFEST, &manifest), ("bin/cat", "#!/bin/sh\necho own > out\n")])
}

#[test]
fn a_mistake_comes_with_its_way_out() {
    for (keys, status, said) in [
        ("run = ['sh', 'bin/cat']", 1, "add bin/cat to them"),
        ("run = ['cat', 'results/a/a']", 1, "add results/a/a to them"),
        ("run = ['echo', '>', 'out']\noutputs = ['out']", 2, "no shell to give `>` a meaning"),
        ("run = ['sort', '<', 'bin/cat']", 2, "[\"sh\", \"-c\", \"sort < bin/cat\"]"),
        ("run = ['true', '&&', 'false']", 2, "write '\\&&'"),
        ("run = ['true', '2>/dev/null']", 2, "no shell"),
        ("run = ['sh bin/cat']", 2, "[\"sh\", \"bin/cat\"]"),
        ("run = ['bin/cat']", 2, "chmod +x"),
        ("run = ['true']\ninputs = ['bin/*.c']", 2, "no file matches bin/*.c"),
        ("run = ['true']\ninputs = ['results']", 2, "results/NAME"),
        ("run = ['true']\nenv = { 'A=1' = '' }", 2, "cannot be a variable's name"),
    ] {
        step(keys).run("make s").exits(status).says("graphrun.toml:").says(said);
    }
    let declared = step("run = ['false', 'bin']\ninputs = ['bin/cat']").run("make s").exits(1);
    assert!(!declared.stderr.contains("add bin"), "{}", declared.stderr);
}

#[test]
fn an_operator_after_a_backslash_is_an_argument() {
    let project = step(r"run = ['sh', '-c', 'echo $0 $1 > out', '\<', 'a<b']");
    project.edit(MANIFEST, "\n[step.a]", "\noutputs = ['out']\n[step.a]");
    project.make("s");
    assert_eq!(project.read("results/s/out"), "< a<b\n");
}

#[test]
fn a_path_in_env_finds_the_program_too() {
    let project = step("run = ['cat']\noutputs = ['out']\nenv.PATH = 'bin'");
    std::fs::set_permissions(project.path("bin/cat"), PermissionsExt::from_mode(0o755)).unwrap();
    project.make("s");
    project.edit("bin/cat", "own", "new");
    project.make("s").executed("1 post");
    assert_eq!(project.read("results/s/out"), "new\n");
}

#[test]
fn asking_for_a_file_that_is_not_published_is_no_success() {
    let project = step("run = ['true']");
    project.make("results/a/a");
    project.run("make results/a/b").exits(2).says("publishes no results/a/b; its folder has: a");
}

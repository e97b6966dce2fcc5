//! Patterns in `inputs` and on the command line.

use std::fs;

use super::listed;
use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// A project whose step `all` lists the files that it gets for these inputs.
fn gathering(inputs: &str) -> Project {
    let manifest = format!(
        "[step.all]
        run = ['sh', '-c', 'found=$(find * -type f | sort); echo $found > all.txt']
        inputs = [{inputs}]
        outputs = ['all.txt']
        [step.'{{op}}_{{ty}}']
        matrix = {{ op = ['add', 'mul'], ty = ['f32', 'f64'] }}
        run = ['touch', 'o', '{{op}}']
        outputs = ['o', '{{op}}']"
    );
    let project = Project::new(&[(MANIFEST, &manifest)]);
    for name in "a.txt all.txt p/a.py p/b.c p/.c.py p/q/d.py p/[ab].c".split(' ') {
        project.write(name, "");
    }
    project
}

#[track_caller]
fn gathered(project: &Project) -> String {
    project.make("all");
    project.read("results/all/all.txt").trim().into()
}

#[test]
fn a_pattern_matches_as_in_a_shell() {
    for (inputs, expected) in [
        ("'p/*.py'", "p/a.py"),
        ("'**/*.py'", "p/a.py p/q/d.py"),
        ("'?/[a-b].*'", "p/a.py p/b.c"),
        ("'p/q*'", "p/q/d.py"),
        ("'p/[ab].c'", "p/[ab].c"),
        ("'*.txt'", "a.txt"),
        ("'results/*_f32/o'", "results/add_f32/o results/mul_f32/o"),
        ("'results/*/mul'", "results/mul_f32/mul results/mul_f64/mul"),
        ("'results/**/mul'", "results/mul_f32/mul results/mul_f64/mul"),
        ("'results/a*64'", "results/add_f64/add results/add_f64/o"),
        ("'results/add_f32/a*'", "results/add_f32/add"),
    ] {
        assert_eq!(gathered(&gathering(inputs)), expected, "{inputs}");
    }
}

#[test]
fn a_file_that_starts_or_stops_matching_is_noticed() {
    let project = gathering("'p/**/*.py'");
    assert_eq!(gathered(&project), "p/a.py p/q/d.py");
    project.write("p/q/e.c", "");
    project.make("all").executed("");
    project.write("p/q/r/e.py", "");
    assert_eq!(gathered(&project), "p/a.py p/q/d.py p/q/r/e.py");
    fs::rename(project.path("p/a.py"), project.path("p/a.old")).unwrap();
    assert_eq!(gathered(&project), "p/q/d.py p/q/r/e.py");
    fs::remove_dir_all(project.path("p/q")).unwrap();
    project.run("make all").exits(2).says("graphrun.toml:3").says("no file matches p/**/*.py");
}

#[test]
fn a_pattern_under_results_names_targets_and_not_folders() {
    let project = gathering("'results/*_f32/o'");
    project.write("results/stray_f32/o", "");
    assert_eq!(listed(&project, "all"), ["all", "add_f32", "mul_f32"]);
    assert_eq!(gathered(&project), "results/add_f32/o results/mul_f32/o");
    project.edit(MANIFEST, "'mul'", "'sub'");
    assert_eq!(gathered(&project), "results/add_f32/o results/sub_f32/o");
    project.run("bundle all -o b.tar.gz").exits(0);
    project.run("verify b.tar.gz").exits(0);
    project.edit(MANIFEST, "*_f32", "*_f16");
    project.run("make").exits(2).says("graphrun.toml:3").says("no target matches `*_f16`");
}

#[test]
fn a_pattern_on_the_command_line_names_targets() {
    let project = gathering("");
    project.make("'results/add_*'").says("2 targets");
    project.make("'results/add_*/o' 'mul_f3?'").says("3 targets");
    project.run("bundle 'results/*_f32'").exits(0).says("2 targets");
    project.run("make 'results/add_*/mul'").exits(2).says("publishes no");
    project.run("make 'results/sub_*'").exits(2).says("no target matches `sub_*`");
}

//! What the audit and the one check do for whole programs.

use super::{PREFERS_LAST, loses_by, winner};
use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// A program whose script gets `V` as `$1`. In it, `$n` counts the runs of the variant from 1.
fn script(lines: &str, keys: &str) -> Project {
    let project = Project::new(&[]);
    let counter = project.root.path().join("runs").display().to_string();
    let count = format!(
        "n=1; while ! mkdir -p {counter} || ! mkdir {counter}/$1-$n; do n=$((n + 1)); done 2>/dev/null"
    );
    project.write("p.sh", format!("{count}\n{lines}"));
    let start =
        "[program.k]\ninputs = ['p.sh']\nrun = ['sh', 'p.sh', '{V}']\ntune.params.V = [0, 1]";
    project.write(MANIFEST, format!("{start}\n{keys}"));
    project
}

#[test]
fn every_timed_run_is_checked() {
    let keys = "outputs = ['y']\nreference.params.V = 0\ntiming = { warmup = 0, repeats = 3 }
        metrics.rank = '1 + V / 10'\ntune.objective = 'rank'";
    for (run, said) in [(3, "in a timed run"), (9, "in a run of the finals")] {
        let project = script(&format!("echo $(($1 && n == {run})) > y"), keys);
        project.run("make").says(&format!("wrong: V=1: {said}, y differs")).says("winner: V=0");
    }
}

#[test]
fn an_element_that_is_never_written_shows() {
    let source = "#include <stdio.h>\n#include <stdlib.h>
        int main() { int *y = malloc(400); for (int i = V; i < 100; i++) y[i] = i; fwrite(y, 4, 100, fopen(\"y\", \"w\")); }";
    let manifest = format!(
        "[program.k]\ninputs = ['p.c']\nbuild = ['cc', '-DV={{V}}', 'p.c']\nrun = ['./a.out']\noutputs = ['y']
        reference.params.V = 0\ntune.params.V = [0, 1]\n{PREFERS_LAST}"
    );
    loses_by(
        &Project::new(&[("p.c", source), (MANIFEST, &manifest)]),
        "other content in new memory",
    );
}

#[test]
fn a_reported_number_is_the_median_of_the_samples() {
    let keys = "measurements = 'm.json'\ntiming = { warmup = 0, repeats = 3 }\ntune.objective = 'rate'\ntune.goal = 'max'";
    let project = script("echo \"{\\\"rate\\\": $(($1 ? 10 * n : 20))}\" > m.json", keys);
    project.make("");
    assert_eq!(winner(&project)["metrics"]["rate"], 30.0);
}

#[test]
fn an_own_time_that_the_wall_clock_contradicts_is_named() {
    let keys = "measurements = 'm.json'\ntiming = { warmup = 0, repeats = 1 }";
    let lines = "sleep 0.3; echo \"{\\\"time_ms\\\": $(($1 ? 1 : 300))}\" > m.json";
    script(lines, keys).run("make").says("time in doubt").says("stop its timer before");
    script(&lines.replace("1 : 300", "300000 : 400000"), keys).run("make").says("in milliseconds?");
    let honest = script(&lines.replace("sleep 0.3", "[ $1 = 1 ] || sleep 0.3"), keys).run("make");
    assert!(!honest.stdout.contains("doubt"), "{}", honest.stdout);
}

#[test]
fn an_empty_output_and_a_careless_judge_prove_nothing() {
    let keys = format!("outputs = ['y']\n{PREFERS_LAST}\n");
    script(": > y", &format!("{keys}reference.params.V = 0"))
        .run("make")
        .says("weakly checked")
        .says("y is empty");
    let judged = script("echo 1 > y", &format!("{keys}check.y.run = ['test', '-f', 'out/y']"));
    judged.run("make").says("weakly checked").says("an empty file would pass");
}

//! The examples that tune a user's kind of kernel.

mod mutants;

use crate::support::fixture::{Project, files_under};
use crate::support::samples::MANIFEST;

/// Makes an example, and shows that its check can fail: the edit must make every variant wrong.
#[track_caller]
fn validated(name: &str, target: &str, variants: usize, [file, from, to]: [&str; 3]) -> Project {
    let project = Project::copy_of(format!("examples/{name}"));
    assert!(project.read(MANIFEST).lines().count() <= 25);
    project.make("").says("validated");
    assert_eq!(project.statuses(target), vec!["ok"; variants]);
    project.edit(file, from, to);
    project.run("make").exits(1).says(&format!("{variants} trials: {variants} wrong"));
    project.edit(file, to, from);
    project.make("").executed("");
    project
}

#[test]
fn a_stencil_agrees_with_numpy() {
    validated("stencil", "heat", 6, ["reference.py", "- 4 *", "- 4.01 *"]);
}

#[test]
fn a_reduction_takes_two_launches() {
    let project = validated("reduction", "sum", 4, ["reference.py", ".sum(", "[:-99].sum("]);
    assert!(!project.path("results/sum/partial.npy").exists());
}

#[test]
fn a_radix_sort_has_its_passes_in_a_loop() {
    let project = validated("radix-sort", "sort", 4, [MANIFEST, "32 //", "24 //"]);
    assert!(project.array::<u32>("results/sort/keys.npy").is_sorted());
}

#[test]
fn a_solver_swaps_its_buffers() {
    validated("jacobi", "jacobi", 4, [MANIFEST, "repeat = \"steps\"", "repeat = 24"]);
}

#[test]
fn an_n_body_step_takes_vectors_and_a_struct() {
    validated("nbody", "nbody", 2, ["nbody.cl", "i < GROUP", "i < GROUP - 1"]);
}

#[test]
fn a_filter_reads_an_image_through_a_sampler() {
    validated("image-filter", "box", 2, [MANIFEST, "\"clamp_to_edge\"", "\"clamp\""]);
}

#[test]
fn the_largest_values_may_come_in_any_order() {
    validated("top-k", "top", 4, [MANIFEST, "unordered = true", "unordered = false"]);
}

#[test]
fn half_precision_misses_an_error_limit() {
    let project = Project::copy_of("examples/precision");
    project.make("").says("1 cannot win, such as BITS=16");
    assert_eq!(project.statuses("matvec"), ["ok"; 3]);
    assert_ne!(project.json("results/matvec/results.json")["best"][0]["params"]["BITS"], 16);
    project.edit(MANIFEST, "worst_error < 1e-4", "worst_error == 0");
    project.make("").says("winner: BITS=64");
}

#[test]
fn a_library_of_24_targets_takes_few_lines() {
    let project = Project::copy_of("examples/library");
    let mut manifests = files_under(&project.path(""));
    manifests.retain(|name, _| name.ends_with(".toml"));
    assert!(manifests.keys().map(|name| project.read(name).lines().count()).sum::<usize>() <= 60);

    let quickly = "--no-audit --set n=128 --set GROUP=32";
    let made = project.make(quickly).says("24 targets");
    assert_eq!(made.stderr.matches(" validated").count(), 23);
    assert_eq!(project.read("results/summary/summary.txt").lines().count(), 23);
    project.edit("window/window.cl", "2 * b", "3 * b");
    project.run(&format!("make blur_large {quickly}")).exits(1).says("a wrong answer");
}

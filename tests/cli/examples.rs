//! The examples that tune a user's kind of kernel against NumPy.

mod mutants;

use crate::support::fixture::Project;

#[test]
fn the_stencil_agrees_with_numpy() {
    let project = Project::copy_of("examples/stencil");
    project.make("").says("validated");
    assert_eq!(project.statuses("heat"), ["ok"; 6]);
    project.run("make --set rate=0.21").exits(1).says("6 trials: 6 wrong");
}

#[test]
fn the_reduction_in_two_launches_agrees_with_numpy() {
    let project = Project::copy_of("examples/reduction");
    project.make("").says("validated");
    assert_eq!(project.statuses("sum"), ["ok"; 4]);
    assert!(!project.path("results/sum/partial.npy").exists());
}

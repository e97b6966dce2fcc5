//! A path into `results/` is a dependency however it is spelt, or is refused.

use std::fs;

use crate::support::fixture::Project;

const MAKERS: &str = "
[step.a]
run = ['cp', 'a.txt', 'x']
inputs = ['a.txt']
outputs = ['x']
[step.b]
run = ['cp', 'b.txt', 'x']
inputs = ['b.txt']
outputs = ['x']
";

/// A project whose targets `a` and `b` each publish a digit as `x`, with one more table.
fn with(table: &str) -> Project {
    let project = Project::new(&[("a.txt", "1"), ("b.txt", "1")]);
    let table = table.replace("PROJECT", &project.path("").display().to_string());
    project.write("graphrun.toml", format!("{MAKERS}{table}"));
    project
}

fn link(project: &Project, name: &str, target: &str) {
    let _ = fs::remove_file(project.path(name));
    fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(target, project.path(name)).unwrap();
}

fn copying(file: &str, inputs: &str) -> Project {
    with(&format!("[step.c]\nrun = ['cp', '{file}', 'y']\ninputs = [{inputs}]\noutputs = ['y']"))
}

/// Changes what a target publishes, makes only `c`, and asserts that `c` has the new digit.
#[track_caller]
fn assert_follows(project: &Project, target: &str, digit: &str) {
    project.write(&format!("{target}.txt"), digit);
    project.make("c");
    assert_eq!(project.read("results/c/y"), digit);
}

#[test]
fn every_spelling_of_a_kernels_file_makes_its_target_first() {
    let project = with("");
    project.write("k.cl", "kernel void k(global const uchar *x, global uchar *y) { y[0] = x[0]; }");
    link(&project, "to-file", "results/a/x");
    link(&project, "to-folder", "results/a");
    link(&project, "../alias", "project");
    let absolute = project.path("results/a/x").display().to_string();
    let others = ["../project/results/a/x", "../alias/results/a/x", "to-file", "to-folder/../a/x"];
    for (path, digit) in [absolute.as_str()].into_iter().chain(others).zip(b'2'..) {
        let kernel = format!(
            "[kernel.k]\nsource = 'k.cl'\nglobal = [1]\nargs = [
               {{ name = 'x', type = 'u8', shape = [1], file = '{path}', raw = true }},
               {{ name = 'y', type = 'u8', shape = [1], access = 'out' }}]"
        );
        project.write("graphrun.toml", format!("{MAKERS}{kernel}"));
        project.write("a.txt", [digit]);
        project.make("k");
        assert_eq!(project.array::<u8>("results/k/y.npy"), [digit], "{path}");
    }
}

#[test]
fn a_link_is_followed_to_wherever_it_leads_now() {
    let project = copying("data", "'data'");
    project.make("a b");
    project.write("data", "1");
    project.make("c");
    // Each new file equals the one before, so only the way to it has changed.
    link(&project, "data", "results/a/x");
    assert_follows(&project, "a", "2");
    project.write("b.txt", "2");
    project.make("b");
    link(&project, "data", "results/b/x");
    assert_follows(&project, "b", "3");
    project.run("bundle c").exits(0);
    project.run("verify graphrun-bundle.tar.gz").exits(0).says("2 of 2 targets reproduced");
}

#[test]
fn results_on_another_disk_are_found_by_their_real_path() {
    let project = copying("data/x", "'data'");
    fs::create_dir(project.path("../disk")).unwrap();
    link(&project, "results", "../disk");
    link(&project, "data", "../disk/a");
    assert_follows(&project, "a", "2");
    assert_follows(&project, "a", "3");
}

#[test]
fn a_link_inside_an_input_folder_is_refused_until_its_target_is_named() {
    let project = copying("data/x", "'data'");
    link(&project, "data/x", "../results/a/x");
    project.make("a");
    project.run("make c").exits(2).says("does not name results/a");
    project.edit("graphrun.toml", "['data']", "['data', 'results/a']");
    assert_follows(&project, "a", "2");
    link(&project, "data/all", "../results");
    project.run("make c").exits(2).says("all of results/");
}

#[test]
fn a_header_is_refused_until_its_target_is_named() {
    let project = with(
        "[kernel.k]\nsource = 'k.cl'\ninclude = []\nglobal = [1]
         args = [{ name = 'y', type = 'i32', shape = [1], access = 'out' }]",
    );
    let header = project.path("results/a/x").display().to_string();
    project.write(
        "k.cl",
        format!("kernel void k(global int *y) {{ y[0] =\n#include \"{header}\"\n; }}"),
    );
    project.make("a");
    project.run("make k").exits(1).says("does not name results/a");
    project.edit("graphrun.toml", "include = []", "include = ['../project/results/a']");
    project.write("a.txt", "2");
    project.make("k");
    assert_eq!(project.array::<i32>("results/k/y.npy"), [2]);
}

#[test]
fn a_fetch_of_a_published_file_makes_it_first() {
    let sum = graphrun_cache::Digest::of("1");
    let project = with(&format!("[fetch.c]\nurl = 'file://PROJECTresults/a/x'\nblake3 = '{sum}'"));
    project.make("c");
    assert_eq!(project.read("results/c/x"), "1");
}

#[test]
fn a_loop_of_links_is_an_error() {
    let project = copying("data", "'data'");
    link(&project, "data", "data/../data");
    project.run("make c").exits(2).says("data");
}

//! A null pointer is passed while tuning, and by what is shipped.

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

#[test]
fn a_null_pointer_is_passed_and_shipped() {
    let manifest = "[kernel.k]\nsource = 'k.cl'\nglobal = ['n']\nvars = { n = 4 }\naudit = false
        reference = { python = 'plain.py:plain' }\nargs = [
          { name = 'bias', null = true },
          { name = 'y', type = 'i32', shape = ['n'], access = 'out' },\n]";
    let kernel = "kernel void k(global const int *bias, global int *y) { y[get_global_id(0)] = bias ? *bias : 7; }";
    let reference = "import numpy\ndef plain(n, bias=None): return numpy.full(n, 7, 'i4')";
    let project = Project::new(&[(MANIFEST, manifest), ("k.cl", kernel), ("plain.py", reference)]);
    project.ship("results/k");
    assert_eq!(project.array::<i32>("results/k/y.npy"), [7; 4]);
    let script = "import graphrun; print(graphrun.load('shipped')(n=4).sum())";
    project.run_python(script).map(|outcome| outcome.says("28"));

    project.write("k.cl", "kernel void k(long bias, global int *y) {}");
    project.run("make").exits(1).says("`long bias`, but `args` gives a null pointer");
    project.edit(MANIFEST, "null = true", "null = true, shape = [1]");
    project.run("make").exits(2).says("`shape` is not for a null pointer");
    project.edit(MANIFEST, "null = true, ", "");
    project.run("make").exits(2).says("an argument needs a `type`");
}

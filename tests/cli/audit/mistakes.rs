//! Mistakes in a manifest that would change the answer without a sign.

use super::{contest, float_contest};
use crate::support::samples::MANIFEST;

#[test]
fn a_reference_must_give_the_parameters_that_change_its_answer() {
    let project = float_contest("y[i] = x[i] + V;");
    project.edit(MANIFEST, "reference.params.V = 0", "reference.entry = 'k'");
    project.run("make").exits(2).says("depends on tuning parameters that it does not give (V)");
    // A variant's own fault is not held against the reference.
    let plain = "kernel void plain(global const float *x, global float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }";
    project.edit("k.cl", "x[i] + V; }", &format!("2 * x[i] + V; }}\n{plain}"));
    project.edit(MANIFEST, "'k'", "'plain'");
    project.make("--no-audit");
    assert_eq!(project.statuses("k"), ["ok", "wrong"]);
}

#[test]
fn arguments_with_each_others_names_are_refused() {
    let keys = "global = [4]\nargs = [{ name = 'b', type = 'f32', value = 1 }, { name = 'a', type = 'f32', value = 5 },
        { name = 'y', type = 'f32', shape = [4], access = 'out' }]";
    let project = contest("float a, float b, global float *y", "y[i] = a - b + V;", keys);
    project.run("make").exits(2).says("`b` would become the parameter `a` of `k(a, b, y)`");
    // One name in another place may be chance.
    project.edit(MANIFEST, "'a'", "'c'");
    project.make("--no-audit");
}

#[test]
fn a_parameter_that_the_source_defines_needs_override() {
    let keys = "global = [1]\nargs = [{ name = 'y', type = 'i32', shape = [1], access = 'out' }]";
    let project = contest("global int *y", "y[0] = V;", keys);
    project.write("k.cl", format!("#include \"sizes.h\"\n{}", project.read("k.cl")));
    project.write("sizes.h", "// The usual value.\n#undef V\n#define V \\\n  7\n");
    project.run("make").exits(2).says("sizes.h:3 defines `V` itself").says("override = [\"V\"]");
    let manifest = project.read(MANIFEST);
    project.write(MANIFEST, format!("{manifest}override = ['W']"));
    project.run("make").exits(2).says("no parameter or define `W`");
    project.write(MANIFEST, format!("{manifest}override = ['V']"));
    project.make("--no-audit");
    assert_eq!(project.array::<i32>("results/k/y.npy"), [1]);

    project.write(MANIFEST, manifest);
    for (header, value) in
        [("#ifndef V\n#define V 7\n#endif", 1), ("#if V > 0\n#undef V\n#define V 9\n#endif", 9)]
    {
        project.write("sizes.h", header);
        project.make("--no-audit");
        assert_eq!(project.array::<i32>("results/k/y.npy"), [value]);
    }
}

//! Arguments are compared with the types that the compiler sees, whatever names those have.

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// A kernel `k(T a, __global U *y)`, which is given an `f32` for `a` and a buffer of `f32` for `y`.
fn project(declarations: &str) -> Project {
    let manifest = r#"[kernel.k]
source = "k.cl"
global = [1]
timing.repeats = 1
args = [
  { name = "a", type = "f32", value = 2.5 },
  { name = "y", type = "f32", shape = [4], fill = 0, access = "inout" },
]
"#;
    let kernel = format!("{declarations}\n__kernel void k(T a, __global U *y) {{}}");
    Project::new(&[(MANIFEST, manifest), ("k.cl", &kernel)])
}

#[test]
fn a_wrong_type_behind_a_typedef_is_refused() {
    for (declarations, complaint) in [
        ("typedef double T; typedef float U;", "`T` is a 64-bit float"),
        ("typedef int V; typedef V T; typedef float U;", "`T` is a 32-bit integer"),
        ("typedef struct { float x, y; } T; typedef float U;", "`T` is 8 bytes"),
        ("typedef float T; typedef int4 U;", "argument 2"),
        ("typedef sampler_t T; typedef float U;", "sampler_t"),
    ] {
        project(declarations).run("make").exits(1).says(complaint).says("type f32");
    }
    project("typedef float T; typedef struct { T re, im; } U;").make("").executed("1 build, 1 run");
}

#[test]
fn a_type_that_follows_a_parameter_is_checked_for_each_variant() {
    let project =
        project("#if WIDE\ntypedef double T;\n#else\ntypedef float T;\n#endif\ntypedef float U;");
    project.edit(MANIFEST, "global", "tune.params.WIDE = [1, 0]\nglobal");
    project.make("");
    assert_eq!(project.statuses("k"), ["launch", "ok"]);
}

#[test]
fn a_buffer_for_an_image_is_refused_and_is_no_crash() {
    let project = project("");
    project.write("k.cl", "__kernel void k(float a, __read_only image2d_t y) {}");
    project.run("make").exits(1).says("image2d_t").says("(launch)");
}

#[test]
fn an_integer_may_lie_anywhere_in_the_range_of_its_type() {
    let project = project("");
    project.write("k.cl", "__kernel void k(ulong a, __global ulong *y) { y[0] = a; y[1] = D; }");
    let manifest = |kind: &str, value: &str| {
        format!(
            "[kernel.k]\nsource = 'k.cl'\nglobal = [1]\ntiming.repeats = 1\n\
             vars.top = 18446744073709551615\ndefines.D = 18446744073709551613\nargs = [\n\
             {{ name = 'a', type = '{kind}', value = {value} }},\n\
             {{ name = 'y', type = 'u64', shape = [3], fill = 'top - 1', access = 'inout' }}]"
        )
    };
    for (kind, value, bits) in [
        ("u64", "18446744073709551615", u64::MAX),
        ("u64", "'0x9E3779B97F4A7C15'", 0x9E37_79B9_7F4A_7C15),
        ("u64", "'2 ** 64 - 3'", u64::MAX - 2),
        ("i64", "-9223372036854775808", 1 << 63),
    ] {
        project.write(MANIFEST, manifest(kind, value));
        project.make("");
        assert_eq!(project.array::<u64>("results/k/y.npy"), [bits, u64::MAX - 2, u64::MAX - 1]);
    }
    project.write(MANIFEST, manifest("u64", "'top + 1'"));
    project.run("make").exits(2).says("cannot hold 18446744073709551616");
}

#[test]
fn a_scalar_may_be_infinite_or_nan_and_is_shipped_so() {
    let manifest = "[kernel.k]\nsource = 'k.cl'\nglobal = [1]\naudit = false\nargs = [
        { name = 'y', type = 'i32', shape = [1], access = 'out' },
        { name = 'low', type = 'f32', value = -inf },
        { name = 'none', type = 'f32', value = nan },\n]";
    let kernel = "kernel void k(global int *y, float low, float none) { *y = (low == -INFINITY) + 2 * isnan(none); }";
    let project = Project::new(&[(MANIFEST, manifest), ("k.cl", kernel)]);
    project.run("ship results/k -o shipped").exits(0);
    assert_eq!(project.array::<i32>("results/k/y.npy"), [3]);
    let script = "import graphrun; print(graphrun.load('shipped')())";
    project.run_python(script).map(|outcome| outcome.says("[3]"));
}

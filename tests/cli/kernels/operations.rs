//! `use = "gemm"` on a user's arrays, which are row-major.

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

fn product(more: &str) -> Project {
    let manifest = format!(
        "[kernel.p]\nuse = 'gemm'\ninputs = {{ a = 'a.npy', b = 'b.npy' }}\ntune.budget = 1\ntiming.repeats = 1\n{more}"
    );
    let project = Project::new(&[(MANIFEST, &manifest)]);
    project.write_array("a.npy", &[2, 3], [1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0]);
    project.write_array("b.npy", &[3, 1], [1.0_f32, 10.0, 100.0]);
    project
}

#[test]
fn sizes_come_from_the_arrays_and_other_factors_build_nothing() {
    let project = product("");
    project.make("").says("GFLOP/s").says("validated");
    assert_eq!(project.array::<f32>("results/p/d.npy"), [321.0, 654.0]);
    project.write_array("c.npy", &[2, 1], [1.0_f32, 2.0]);
    project.edit(MANIFEST, "'b.npy'", "'b.npy', c = 'c.npy'");
    assert_eq!(project.make("--set alpha=2 --set beta=-1").ran("build"), 0);
    assert_eq!(project.array::<f32>("results/p/d.npy"), [641.0, 1306.0]);
}

#[test]
fn a_transposed_factor_is_stored_the_other_way_round() {
    let project = product("vars.transpose_a = true");
    project.run("make").exits(2).says("`b` holds f32 [3, 1]").says("k = 2");
    project.write_array("b.npy", &[2, 1], [1.0_f32, 10.0]);
    project.make("");
    assert_eq!(project.array::<f32>("results/p/d.npy"), [41.0, 52.0, 63.0]);
}

#[test]
fn a_broken_copy_of_the_source_fails_the_host_reference() {
    let project = product("source = 'mine.cl'");
    project.write("mine.cl", "#define get_group_id(axis) 0\n#include <gemm.cl>\n");
    project.edit(
        MANIFEST,
        "inputs = { a = 'a.npy', b = 'b.npy' }",
        "vars = { m = 300, n = 300, k = 8 }",
    );
    project.run("make").exits(1).says("elements of d differ from the reference");
}

#[test]
fn a_misspelt_variable_is_refused() {
    product("vars.alhpa = 2").run("make").exits(2).says("did you mean `alpha`?");
}

#[test]
fn set_fixes_a_parameter_of_the_operation_that_has_it() {
    let project = product("[kernel.s]\nuse = 'softmax'\nvars = { rows = 2, width = 8 }\n");
    let variants = |options: &str| {
        let plan = project.run(&format!("plan --json {options}")).exits(0).json();
        [0, 1].map(|sweep| plan["sweeps"][sweep]["valid"].as_u64().unwrap())
    };
    let ([gemm, softmax], [fewer, same]) = (variants(""), variants("--set TILE_N=4"));
    assert!(0 < fewer && fewer < gemm && same == softmax, "{fewer} of {gemm}");

    // On a CPU, the space has no UNROLL, and its constraints leave out a tile that is this wide.
    for (name, value) in [("TILE_N", 8), ("UNROLL", 0), ("TILE_N", 16)] {
        project
            .make(&format!("p --no-audit --set {name}={value}"))
            .says(&format!("{name}={value}"));
        assert_eq!(project.array::<f32>("results/p/d.npy"), [321.0, 654.0]);
    }
    project.run("plan --set TILE_NN=4").exits(2).says("did you mean `TILE_N`");
    project.run("plan --set TILE_N=wide").exits(2).says("give a whole number");
    project.edit(MANIFEST, "tune.budget = 1", "tune.params = { TILE_M = [4, 8] }");
    assert_eq!(variants("--set 'TILE_N=[2,4,8]'")[0], 6);
}

#[test]
fn scale_factors_that_do_not_fit_the_product_are_refused() {
    let project = Project::new(&[]);
    project.write_array("three.npy", &[3, 1], [1.0_f32, 2.0, 3.0]);
    for (language, more, input, reason) in [
        ("opencl", "type = 'f8e4m3'", "", "only a CUDA form"),
        ("cuda", "type = 'f16', fast_sums = true", "", "are for floats of 8 bits"),
        ("cuda", "type = 'f8e4m3', scaling_a = 'block'", "", "`tensor`, `vector`"),
        ("opencl", "type = 'f32'", "scale_a = 'three.npy'", "are for floats of 8 bits"),
        ("opencl", "type = 'f8e4m3'", "scale_b = 'three.npy'", "and 5 (batch times n)"),
    ] {
        let sizes = format!("vars = {{ m = 3, n = 5, k = 16, {more} }}\ninputs = {{ {input} }}");
        project
            .write(MANIFEST, format!("[kernel.g]\nuse = 'gemm'\nlanguage = '{language}'\n{sizes}"));
        project.run(if input.is_empty() { "plan" } else { "make" }).exits(2).says(reason);
    }
}

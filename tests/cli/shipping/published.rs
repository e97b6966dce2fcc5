//! What `make` publishes gives a tuned problem's winner, and says so if there is none.

use graphrun_kernels::{Registry, default_context};

use super::STRICT;
use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

fn four_problems() -> Project {
    let manifest = r#"[kernel.k]
        source = "k.cl"
        problems = [{ n = 16, op = "add" }, { n = 16, op = "mul" }, { n = 64, op = "add" }, { n = 64, op = "mul" }]
        options = ["-DSCALE=2"]
        computed = { IS_MUL = "op == 'mul'" }
        args = [{ name = "u", type = "i32", shape = ["n"], fill = 1, access = "inout" }, { name = "next", type = "i32", shape = ["n"], access = "scratch" }]
        launches = [{ repeat = 1, swap = ["u", "next"], launches = [{ entry = "k", global = ["n"] }, { entry = "k", global = ["n"], defines = { SHIFT = 5 } }] }]
        tune.params = { V = [1] }"#;
    let kernel = "#ifndef SHIFT\n#define SHIFT 0\n#endif
        kernel void k(global const int *u, global int *next) { next[get_global_id(0)] = u[get_global_id(0)] * SCALE * V + SHIFT + IS_MUL; }";
    let project = Project::new(&[(MANIFEST, manifest), ("k.cl", kernel)]);
    project.make("");
    project
}

#[test]
fn only_a_tuned_problem_has_a_winner() {
    let project = four_problems();
    project.write(
        "app.c",
        r#"#include <assert.h>
        #include "results/k/dispatch.h"
        int main(void) {
            const k_winner *winner = k_pick(64, "mul");
            assert(!strcmp(winner->problem, "n=64 op=mul") && winner->launches[1].global_size[0] == 64);
            assert(!strcmp(winner->launches[0].arguments[0].starts_as, "u") && strstr(winner->launches[0].source, "SHIFT"));
            return k_pick(65, "mul") || k_pick(64, "div") || k_pick(64, 0);
        }"#,
    );
    project
        .shell(&format!(
            "cc -std=c99 {STRICT} app.c && ./a.out && c++ {STRICT} -fsyntax-only -xc++ app.c"
        ))
        .exits(0);
    let registry =
        Registry::builder().store(project.store()).open(default_context().unwrap()).unwrap();
    let error =
        |n| registry.winner(project.path("results/k"), &[("n", n)]).err().unwrap().to_string();
    assert!(error(65.0).contains("no problem") && error(64.0).contains("several problems"));
}

#[test]
fn best_h_holds_every_macro_and_chooses_nothing_silently() {
    let project = four_problems();
    project.write("use.c", "#include \"results/k/best.h\"\nSCALE IS_MUL SHIFT V\n");
    let with = |options: &str| project.shell(&format!("cc -E -P use.c {options}"));
    with("").exits(1).says("Define GRAPHRUN_PROBLEM");
    with("-DGRAPHRUN_PROBLEM=1").exits(1).says("Define GRAPHRUN_PROGRAM");
    with("-DGRAPHRUN_PROBLEM=0 -DGRAPHRUN_PROGRAM=0").exits(0).says("2 0 SHIFT 1");
    with("-DGRAPHRUN_PROBLEM=1 -DGRAPHRUN_PROGRAM=1").exits(0).says("2 1 5 1");
}

//! Launch sequences: repeats, swaps, conditions, and launches with programs of their own.

use crate::support::fixture::{Project, corpus};
use crate::support::samples::MANIFEST;

/// Each pass appends its number as a digit, and the last launch multiplies by `FACTOR`.
fn digits() -> Project {
    let manifest = "[kernel.k]\nsource = ['common.cl', 'k.cl']\nvars = { passes = 3, n = 6 }\ntiming.repeats = 1
args = [
  { name = 'a', type = 'i32', shape = [8], fill = 0, access = 'inout' },
  { name = 'b', type = 'i32', shape = [8], access = 'scratch' },
]
launches = [
  { repeat = 'passes', swap = ['a', 'b'], launches = [
    { entry = 'append', grid = ['cdiv(n, 4)'], local = [4], args = ['a', 'b', { type = 'i32', value = 'step + 1' }] },
  ] },
  { entry = 'scale', if = 'passes > 1', global = [8], args = ['a'], source = 'scale.cl', defines = { FACTOR = 2 } },
]";
    Project::new(&[
        (MANIFEST, manifest),
        ("common.cl", "#define I get_global_id(0)\n"),
        (
            "k.cl",
            "kernel void append(global const int *a, global int *b, int digit) { b[I] = 10 * a[I] + digit; }",
        ),
        ("scale.cl", "kernel void scale(global int *a) { a[get_global_id(0)] *= FACTOR; }"),
    ])
}

#[test]
fn each_key_changes_the_answer_and_reruns_just_what_it_should() {
    let project = digits();
    project.make("").executed("2 build, 1 run");
    for (from, to, nodes, answer) in [
        ("n = 6", "n = 7", "", 246),
        ("passes = 3", "passes = 2", "1 run", 24),
        ("FACTOR = 2", "FACTOR = 3", "1 build, 1 run", 36),
        ("defines = { FACTOR = 3 }", "computed = { FACTOR = 'passes + 2' }", "1 build, 1 run", 48),
        ("step + 1", "step + 2", "1 run", 92),
        ("passes > 1", "passes > 2", "1 run", 23),
    ] {
        project.reruns(&[(from, to, nodes)]);
        assert_eq!(project.array::<i32>("results/k/a.npy"), [answer; 8]);
    }
    project.edit("k.cl", "10 *", "ten *");
    project.run("make").exits(1).says("k.cl:1:");
}

#[test]
fn a_mistake_in_a_launch_is_shown_in_its_place() {
    digits().refuses(&[
        ("local = [4], ", "", "needs their size"),
        ("local = [4]", "local = [4], global = [8]", "not both"),
        ("local = [4]", "local = [4, 1]", "as many sizes"),
        ("local = [4]", "local = [4], shared_bytes = 8", "CUDA"),
        ("local = [4]", "local = [4], swap = ['a', 'b']", "goes with `repeat`"),
        ("repeat = 'passes'", "repeat = -1", ""),
        ("repeat = 'passes'", "repeat = 1000000000", "more than 100000"),
        ("repeat = 'passes'", "repeat = 2, global = [1]", "that are repeated"),
        ("repeat = 'passes'", "repeat = 2, counter = 'n'", "another `counter`"),
        ("swap = ['a', 'b']", "swap = ['a', 'c']", "`c`"),
        ("swap = ['a', 'b']", "swap = ['a']", "two buffers"),
        ("passes > 1", "step > 1", "`step`"),
        ("value = 'step + 1'", "shape = [1], fill = 0", "declare a buffer"),
        ("'scale.cl'", "'scale.cu'", "must all be in"),
        ("'scale.cl'", "'none.cl'", "none.cl"),
        ("['common.cl', 'k.cl']", "[]", ""),
    ]);
}

#[test]
fn kernel_tuners_reduction_is_tuned_as_two_passes() {
    let Some(source) = corpus("kernel-tuner/opencl/reduction.cl") else { return };
    let manifest = "[kernel.sum]\nsource = 'reduction.cl'\nvars.n = 65536\ndefines.loop_unroll_factor = 1\ntiming.repeats = 2
args = [
  { name = 'x', type = 'f32', shape = ['n'], fill = { uniform = [0, 1] } },
  { name = 'partial', type = 'f32', shape = ['BLOCKS'], access = 'scratch' },
  { name = 'sum', type = 'f32', shape = [1], access = 'out' },
]
reference = { run = ['python3', '-c', 'import numpy as n; n.save(\"out/sum\", [n.load(\"in/x.npy\").sum(dtype=float)])'] }
tune.params = { FIRST = [32, 64], WIDTH = [1, 4], BLOCKS = [16], SECOND = [4, 16] }
[[kernel.sum.launches]]
entry = 'sum_floats'\ngrid = ['BLOCKS']\nlocal = ['FIRST']\nargs = ['partial', 'x', { type = 'i32', value = 'n' }]
computed = { block_size_x = 'FIRST', vector = 'WIDTH', num_blocks = 'BLOCKS' }
[[kernel.sum.launches]]
entry = 'sum_floats'\ngrid = [1]\nlocal = ['SECOND']\nargs = ['sum', 'partial', { type = 'i32', value = 'BLOCKS' }]
computed = { block_size_x = 'SECOND', num_blocks = 1 }";
    let project = Project::new(&[(MANIFEST, manifest)]);
    project.write("reduction.cl", std::fs::read(source).unwrap());
    // Each pass is built once for each value of its own parameters.
    assert_eq!(project.make("").says("validated").ran("build"), 4 + 2);
    assert_eq!(project.statuses("sum"), ["ok"; 8]);
}

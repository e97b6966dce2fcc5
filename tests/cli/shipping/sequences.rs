//! C, Python and Rust agree on formulas, loops, swaps and text variables.

use graphrun_kernels::opencl3::command_queue::CommandQueue;
use graphrun_kernels::opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use graphrun_kernels::{Registry, default_context};

use super::open_cl_program;
use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

const FORMULA: &str = "(-n) // 3 + (-n) % 7 + cdiv(n, 5) + (n << 2 ^ n >> 1) + min(n, 9) * max(2, n & 6) \
    + int(ceil(log2(n))) + round(n / 4) + floor(sqrt(n)) + (2 ** (n % 5) if n % 2 else -1)";

/// What [`FORMULA`] is in Python.
fn formula(n: i32) -> i32 {
    let real = f64::from(n);
    let rounded = (real / 5.0).ceil()
        + real.log2().ceil()
        + (real / 4.0).round_ties_even()
        + real.sqrt().floor();
    let last = if n % 2 == 1 { 1 << (n % 5) } else { -1 };
    (-n).div_euclid(3)
        + (-n).rem_euclid(7)
        + (n << 2 ^ n >> 1)
        + n.min(9) * 2.max(n & 6)
        + rounded as i32
        + last
}

#[test]
#[expect(unsafe_code, reason = "opencl3 marks the calls that take raw memory as unsafe")]
fn every_language_runs_the_same_launches() {
    let manifest = format!(
        r#"[kernel.k]
        source = "k.cl"
        vars = {{ n = 40, steps = 3 }}
        problems = [{{ op = "add" }}, {{ op = "subtract" }}]
        computed = {{ SIGN = "1 if op == 'add' else -1" }}
        audit = false
        args = [
          {{ name = "u", type = "i32", shape = ["n"], fill = "random", access = "inout" }},
          {{ name = "next", type = "i32", shape = ["n"], access = "scratch" }},
        ]
        reference = {{ params = {{ V = 0 }} }}
        tune.params = {{ V = [1] }}
        [[kernel.k.launches]]
        repeat = "1 + steps % 4"
        counter = "pass_number"
        swap = ["u", "next"]
        launches = [{{ entry = "k", global = ["n"], local = [1], args = ["u", "next", {{ type = "i32", value = "{FORMULA} + pass_number" }}] }}]"#
    );
    let kernel = "kernel void k(global const int *u, global int *next, int x) { next[get_global_id(0)] = u[get_global_id(0)] + SIGN * x + 0 * V; }";
    let project = Project::new(&[(MANIFEST, &manifest), ("k.cl", kernel)]);
    project.ship("results/k");
    let wanted = |n: i32| {
        5 + (0..1 + n % 4).map(|pass| formula(n) + pass).sum::<i32>()
            * if n % 3 == 0 { 1 } else { -1 }
    };
    let all = String::from_iter((1..100).map(|n| format!("{}\n", wanted(n))));

    let program = r#"#include "k.h"
        int main(void) {
            start(0);
            k_t *k = k_open(queue);
            for (int n = 1; n < 100; n++) {
                int u[100];
                for (int i = 0; i < n; i++) u[i] = 5;
                cl_mem memory = buffer(u, sizeof u);
                assert(k_run(k, memory, n, 1, "multiply") == K_NO_VARIANT && k_run(k, memory, n, 1, 0) == K_NO_VARIANT);
                assert(k_run(k, memory, n, n, n % 3 ? "subtract" : "add") == 0);
                fetch(memory, u, sizeof u);
                printf("%d\n", u[n - 1]);
            }
        }"#;
    assert_eq!(project.run_c(&open_cl_program(program), "-lOpenCL -lm").exits(0).stdout, all);
    let script = "
import numpy as np, graphrun
k = graphrun.load('shipped')
for n in range(1, 100): print(k(np.full(n, 5, 'i'), steps=n, op='subtract' if n % 3 else 'add')[-1])";
    project
        .run_python(script)
        .inspect(|outcome| assert_eq!(outcome.stdout, all, "{}", outcome.stderr));

    let registry =
        Registry::builder().store(project.path("empty")).open(default_context().unwrap()).unwrap();
    let (shipped, queue) = (
        registry.load(project.path("shipped")).unwrap(),
        CommandQueue::create_default(registry.context(), 0).unwrap(),
    );
    for n in 1..100 {
        let mut u = vec![5; n as usize];
        // SAFETY: the driver copies as many elements as `u` has.
        let memory = unsafe {
            Buffer::<i32>::create(
                registry.context(),
                CL_MEM_COPY_HOST_PTR,
                u.len(),
                u.as_mut_ptr().cast(),
            )
        }
        .unwrap();
        let run = |size: i32, op: &str| {
            let values =
                [("n", i64::from(size).into()), ("steps", i64::from(n).into()), ("op", op.into())];
            shipped.run(&queue, &[&memory], &values).map_err(|error| error.to_string())
        };
        assert!(run(n, "multiply").unwrap_err().contains("no variant is known to be right"));
        assert!(run(n + 1, "add").unwrap_err().contains("bytes, and needs"));
        run(n, if n % 3 == 0 { "add" } else { "subtract" }).unwrap();
        // SAFETY: the read blocks, and the buffer is as long as `u`.
        unsafe { queue.enqueue_read_buffer(&memory, 1, 0, &mut u, &[]) }.unwrap();
        assert_eq!(u, vec![wanted(n); n as usize]);
    }
}

#[test]
fn a_kernel_that_writes_to_an_input_leaves_the_applications_array_alone() {
    let manifest = "[kernel.k]\nsource = 'k.cl'\nvars = { n = 8 }\nglobal = ['n']\naudit = false
        reference = { python = 'plain.py:plain' }\nargs = [
          { name = 'x', type = 'f32', shape = ['n'], fill = 'random' },
          { name = 'y', type = 'f32', shape = ['n'], access = 'out' },\n]";
    let kernel = "kernel void k(global float *x, global float *y) { int i = get_global_id(0); y[i] = 2 * x[i]; x[i] = 0; }";
    let project = Project::new(&[
        ("graphrun.toml", manifest),
        ("k.cl", kernel),
        ("plain.py", "def plain(x): return 2 * x"),
    ]);
    project.ship("results/k");
    let script = "import numpy, graphrun, pyopencl, pyopencl.array
queue = pyopencl.CommandQueue(pyopencl.create_some_context(False))
x, k = pyopencl.array.to_device(queue, numpy.ones(8, 'f')), graphrun.load('shipped')
print(k(x).get()[0], k(x).get()[0], x.get()[0])";
    project.run_python(script).map(|outcome| outcome.says("2.0 2.0 1.0"));
}

//! A shipped function is right at any size, or refuses it.

use super::open_cl_program;
use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// Nothing says that `scale` needs a multiple of `WIDTH`, and the objective makes the wide variant win.
pub fn three_targets() -> Project {
    let manifest = r#"
[kernel.scale]
source = "scale.cl"
problems = [{ n = 256 }, { n = 4096 }]
global = ["cdiv(n, 64 * WIDTH) * 64"]
local = [64]
audit = false
args = [
  { name = "n", type = "i32", value = "n" },
  { name = "x", type = "f32", shape = ["n"], fill = "random" },
  { name = "y", type = "f32", shape = ["n"], access = "out" },
]
reference = { params = { WIDTH = 1 } }
metrics = { items = "n / WIDTH" }
tune = { params = { WIDTH = [1, 4] }, objective = "items", goal = "min" }

[kernel.sum]
source = "sum.cl"
problems = [{ n = 5000 }]
audit = false
args = [
  { name = "n", type = "i32", value = "n" },
  { name = "x", type = "f32", shape = ["n"], fill = { uniform = [0, 1] } },
  { name = "partial", type = "f32", shape = ["cdiv(n, SHARE)"], access = "scratch" },
  { name = "total", type = "f32", shape = [1], access = "out" },
]
launches = [
  { entry = "sum", global = ["cdiv(n, SHARE)"], local = [1], args = ["n", { type = "i32", value = "SHARE" }, "x", "partial"] },
  { entry = "sum", global = [1], args = [{ type = "i32", value = "cdiv(n, SHARE)" }, { type = "i32", value = "n" }, "partial", "total"] },
]
reference = { params = { SHARE = 1000 } }
check.total.rtol = 1e-4
tune.params = { SHARE = [100, 300] }

[kernel.gemm]
use = "gemm"
problems = [{ m = 64, n = 64, k = 64 }, { m = 2, n = 128, k = 96 }]
audit = false
tune.budget = 2
"#;
    let scale = "kernel void scale(int n, global const float *x, global float *y) {
        if (get_global_id(0) >= n / WIDTH) return;
        for (int i = 0; i < WIDTH; i++) y[get_global_id(0) * WIDTH + i] = 2 * x[get_global_id(0) * WIDTH + i];
    }";
    let sum = "kernel void sum(int n, int share, global const float *x, global float *sums) {
        float own = 0;
        for (int i = get_global_id(0) * share, end = min(i + share, n); i < end; i++) own += x[i];
        sums[get_global_id(0)] = own;
    }";
    Project::new(&[(MANIFEST, manifest), ("scale.cl", scale), ("sum.cl", sum)])
}

#[test]
fn random_sizes_are_right_from_c_and_python_without_the_store() {
    let project = three_targets();
    project.ship("results/scale").says("n % 4 == 0").says("WIDTH=1: a fallback");
    project.ship("results/sum");
    project.ship("results/gemm");
    std::fs::remove_dir_all(project.store()).unwrap();
    project.shell("rm -r results .graphrun *.cl *.toml").exits(0);
    project.run_c(&open_cl_program(include_str!("any_size.c")), "-pthread -lOpenCL").exits(0);
    let script = "
import numpy as np, graphrun
scale, total, gemm = (graphrun.load(f'shipped/{name}.h') for name in ['scale', 'sum', 'gemm'])
random = np.random.default_rng(0)
def draw(*shape): return random.integers(1, 10, shape).astype('f')
for round in range(200):
    x, (m, n, k) = draw(random.integers(1, [300, 60000][round % 2])), random.integers(1, 90, 3)
    a, b = draw(m, k), draw(k, n)
    assert (scale(x) == 2 * x).all() and total(x=x) == x.sum() and (gemm(a, b) == a @ b).all()";
    project.run_python(script).map(|outcome| outcome.exits(0));
}

#[test]
fn a_size_that_no_variant_can_do_is_refused() {
    let project = three_targets();
    project.edit(MANIFEST, "WIDTH = [1, 4]", "WIDTH = [4]");
    project.ship("results/scale").says("refused: n=");
    let program = r#"#include "scale.h"
        int main(void) {
            static float x[3000], y[3000];
            start(0);
            scale_t *scale = scale_open(queue);
            for (int i = 0; i < 3000; i++) x[i] = (float)i;
            cl_mem in = buffer(x, sizeof x), out = buffer(y, sizeof y);
            for (int n = 1; n < 3000; n += 15) {
                assert(scale_run(scale, in, out, n) == (n % 4 ? SCALE_NO_VARIANT : 0));
                fetch(out, y, sizeof y);
                assert(y[n - 1] == (n % 4 ? 0 : 2 * x[n - 1]));
            }
        }"#;
    project.run_c(&open_cl_program(program), "-lOpenCL").exits(0);
    let script = "import numpy, graphrun; graphrun.load('shipped')(numpy.ones(1001, 'f'))";
    project.run_python(script).map(|outcome| {
        outcome
            .exits(1)
            .says("graphrun._errors.Error: no variant of scale is known to be right for n=1001")
    });
}

//! A CUDA target is called from C and Python, on a GPU where there is one.

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

#[test]
fn a_template_with_a_symbol_is_shipped() {
    let manifest =
        "[kernel.k]\nsource = 'k.cu'\nentry = 'twice<float>'\nvars = { factor = 2.0, n = 256 }
        grid = ['n // 64']\nlocal = [64]\naudit = false\nreference = { python = 'plain.py:plain' }
        tune.params = { MODE = [0] }\nargs = [
          { name = 'factor', type = 'f32', value = 'factor', symbol = true },
          { name = 'x', type = 'f32', shape = ['n'], fill = 'random' },
          { name = 'y', type = 'f32', shape = ['n'], access = 'out' },\n]";
    let (kernel, reference) =
        (include_str!("../support/cuda/twice.cu"), "def plain(factor, x): return factor * x");
    let project = Project::new(&[(MANIFEST, manifest), ("k.cu", kernel), ("plain.py", reference)]);
    let Some(project) = project.on_gpu_or_stand_in() else { return };
    project.ship("results/k").says("n % 64 == 0");
    let program = r#"#include <assert.h>
        #include "k.h"
        int main(void) {
            float values[640];
            CUdeviceptr x, y;
            CUcontext context;
            k_t *k = k_open(0);
            cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
            cuMemAlloc(&x, sizeof values), cuMemAlloc(&y, sizeof values);
            for (int i = 0; i < 640; i++) values[i] = (float)i;
            cuMemcpyHtoD(x, values, sizeof values);
            assert(k_run(k, x, y, 5, 639) == K_NO_VARIANT && k_run(k, x + 4, y, 5, 64) == K_BAD_BUFFER);
            assert(k_run(k, x, y, 5, 640) == 0);
            cuMemcpyDtoH(values, y, sizeof values);
            for (int i = 0; i < 640; i++) assert(values[i] == 5 * i);
            k_close(k);
        }"#;
    let include = "$(dirname $(find $CUDA_HOME /usr/local/cuda/ -name cuda.h | head -1))";
    project.run_c(program, &format!("-isystem {include} -L .. -l:libcuda.so.1")).exits(0);
    let script = "import numpy, graphrun; print(graphrun.load('shipped')(numpy.arange(640, dtype='f'), factor=5)[-1])";
    project.run_python(script).map(|outcome| outcome.says("3195.0"));
}

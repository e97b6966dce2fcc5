"""`tune_kernel` with the real CUDA compilers, and a double of the driver that counts launches."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from graphrun import Error
from graphrun._watching import entry_symbol

DRIVER = Path(__file__).parents[1] / "cli/support/cuda/driver.c"
COUNTING = f"""
#define cuLaunchKernelEx uncounted
#define cuModuleLoadData unread
#include "{DRIVER}"
#undef cuLaunchKernelEx
#undef cuModuleLoadData
int threads, built_for;
float seen;
int cuModuleLoadData(Module **module, const char *code) {{
    if (strstr(code, " bias[")) built_for = atoi(strstr(code, " bias[") + 6) / sizeof(float);
    return unread(module, code);
}}
int cuLaunchKernelEx(const Config *config, int *function, void **arguments, void *extra) {{
    threads += config->grid[0] * config->block[0];
    if (*function == OTHER && getenv("LOOKS")) seen = **(float **)arguments[0] * *(int *)arguments[1];
    return uncounted(config, function, arguments, extra);
}}
"""
WATCHED = """
import ctypes, os
cuda = ctypes.CDLL("libcuda.so.1")
threads, seen = ctypes.c_int.in_dll(cuda, "threads"), ctypes.c_float.in_dll(cuda, "seen")
built = ctypes.c_int.in_dll(cuda, "built_for")

class Counter:
    def __init__(self, key): self.key, self.total = key, 0
    def register_device(self, dev): os.environ["LOOKS"] = dev.name
    def register_configuration(self, config): self.total = 0
    def before_start(self): self.total -= threads.value
    def after_start(self): pass
    def during(self): pass
    def after_finish(self): self.total += threads.value
    def get_results(self): return {self.key: self.total, "seen": seen.value, "built": built.value}

class PrologueObserver(Counter): pass

steady = Counter("all")
steady.continuous_observer = Counter("long")
steady.continuous_observer.continuous_duration = 1e-4
results, _ = graphrun.tune_kernel(
    "scale<T>",
    '''__constant__ float bias[block_size_x];
    __global__ void scale_too(float *y) {}
    template <typename U> __global__ void scale(float *y, int n) { y[threadIdx.x] = bias[n] + U(n); }''',
    40,
    [np.full(64, 1.5, "f4"), np.int32(4)],
    {"block_size_x": [16, 32], "T": ["unsigned int"]},
    cmem_args={"bias": np.ones(1, "f4")},
    observers=[PrologueObserver("once"), steady],
    metrics={"idle": lambda result: result["once"] - 40},
    iterations=3,
    quiet=True,
)
"""


@pytest.fixture
def results_of(tmp_path):
    """Runs a script in a process of its own, since a process cannot change its driver."""
    (tmp_path / "driver.c").write_text(COUNTING)
    build = ["cc", "-shared", "-fPIC", "-o", "libcuda.so.1", "driver.c"]
    subprocess.run(build, cwd=tmp_path, check=True)
    more = {"LD_LIBRARY_PATH": str(tmp_path), "CUDA_HOME": sys.prefix, "GRAPHRUN_DEVICE": "gpu"}

    def run(script):
        text = f"import graphrun, json, numpy as np\n{script}\nprint(json.dumps(results))"
        words, variables = [sys.executable, "-c", text], os.environ | more
        return json.loads(subprocess.check_output(words, cwd=tmp_path, env=variables, timeout=120))

    return run


def test_observers_watch_launches_of_each_configuration(results_of):
    results = results_of(WATCHED)
    found = [[result[name] for name in ["once", "all", "idle", "seen"]] for result in results]
    assert found == [[48, 144, 8, 6], [64, 192, 24, 6]]
    assert [result["built"] for result in results] == [16, 32]
    assert all(result["long"] >= result["once"] for result in results)


def test_a_kernel_is_found_by_its_name_in_the_source():
    ptx = (
        ".entry sum(\n.entry _Z7sum_allPf(\n.entry _ZN3lib3topIfEEvPT_(\n.entry _Z13topxxxxxxxxxxv("
    )
    assert entry_symbol(ptx, "sum") == "sum"
    assert entry_symbol(ptx, "sum_all") == "_Z7sum_allPf"
    assert entry_symbol(ptx, "lib::top<a::b>") == "_ZN3lib3topIfEEvPT_"
    with pytest.raises(Error, match="the source has 2"):
        entry_symbol(ptx + "\n.entry _Z3sumPi(", "sum")


def test_host_code_in_a_cuda_file_is_built_by_the_nvcc_of_a_wheel(results_of, tmp_path):
    (tmp_path / "host.cu").write_text("float f(int n) { return make_float2(n, COST).y; }")
    call = "graphrun.tune_kernel('f', 'host.cu', 1, [np.int32(1)], {'COST': [2]}, quiet=True)"
    assert [result["time"] for result in results_of(f"results, _ = {call}")] == [2]

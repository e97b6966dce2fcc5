"""Times three larger scripts under graphrun's `tune_kernel` and under Kernel Tuner's.

Each script runs in a new process with empty caches. Only its calls of `tune_kernel` are timed.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from harness import CHECKOUT, Failed

Tune = Callable[..., list[dict[str, Any]]]
TUNERS = {"graphrun": "graphrun", "kernel_tuner": "Kernel Tuner"}
DIALECTS = {
    "gpu": """
        #define KERNEL extern "C" __global__
        #define GLOBAL
        #define ITEM (blockIdx.x * blockDim.x + threadIdx.x)
        #define ITEMS (gridDim.x * blockDim.x)""",
    "cpu": """
        #define KERNEL __kernel
        #define GLOBAL __global
        #define ITEM get_global_id(0)
        #define ITEMS get_global_size(0)""",
}
SCALE = """
KERNEL void scale(GLOBAL float *y, GLOBAL const float *x, int n) {
    for (int i = ITEM * TILE; i < n; i += ITEMS * TILE)
        for (int j = 0; j < TILE; j++) {
            int at = (i + j + SHIFT) % n;
            if (i + j < n) y[at] = (A + B) * x[at] - (A + B - 2) * x[at];
        }
}"""
SUM = """
KERNEL void sum(GLOBAL int *sums, GLOBAL const int *x, int n) {
    int total = 0;
    for (long i = (long)ITEM * TILE; i < n; i += (long)ITEMS * TILE)
        for (int j = 0; j < TILE; j++) total += x[i + j];
    sums[ITEM] = total;
}"""
BLOCK_SUM = """
#include <cub/cub.cuh>
extern "C" __global__ void block_sum(int *sums, const int *x) {
    using Reduce = cub::BlockReduce<int, block_size_x, cub::ALGORITHM>;
    __shared__ typename Reduce::TempStorage storage;
    int total = 0;
    for (int i = threadIdx.x; i < 4096; i += block_size_x) total += x[blockIdx.x * 4096 + i];
    total = Reduce(storage).Sum(total);
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
}"""


def large_space(tune: Tune, device: str) -> None:
    """A few random trials among the 3.2 million variants that meet two restrictions."""
    n, trials = (1 << 22, 40) if device == "gpu" else (1 << 14, 4)
    x = np.random.default_rng(1).integers(1, 1000, n).astype(np.float32)
    params = {
        "block_size_x": list(range(32, 1025, 32)),
        "TILE": list(range(1, 17)),
        "SHIFT": list(range(16)),
        "A": list(range(32)),
        "B": list(range(32)),
    }
    results = tune(
        "scale",
        DIALECTS[device] + SCALE,
        n,
        [np.zeros_like(x), x, np.int32(n)],
        params,
        grid_div_x=["block_size_x", "TILE"],
        restrictions=["A >= B", lambda block_size_x, TILE: block_size_x * TILE <= 6656],
        answer=[2 * x, None, None],
        strategy="random_sample",
        strategy_options={"max_fevals": trials},
    )
    require(results, trials)


def cub(tune: Tune, device: str) -> None:
    """Six variants of a kernel that includes all of CUB."""
    x = np.random.default_rng(2).integers(1, 1000, (4096, 4096), np.int32)
    params = {
        "block_size_x": [128, 256, 512],
        "ALGORITHM": ["BLOCK_REDUCE_RAKING", "BLOCK_REDUCE_WARP_REDUCTIONS"],
    }
    sums = x.sum(axis=1, dtype=np.int32)
    more = {"grid_div_x": [], "answer": [sums, None], "compiler_options": ["--std=c++17"]}
    results = tune("block_sum", BLOCK_SUM, len(x), [0 * sums, x], params, lang="cupy", **more)
    require(results, 6)


def twelve_calls(tune: Tune, device: str) -> None:
    """Tunes a sum over twelve lengths of one array, and checks the answers for the whole of it."""
    size, blocks, sides, tiles = (
        (750_000_000, [256, 512, 1024], [128, 256, 512, 1024], [1, 2, 4])
        if device == "gpu"
        else (20_000_000, [4], [1], [16, 64])
    )
    x = np.resize(np.random.default_rng(3).integers(0, 3, 1_000_003, np.int32), size)
    sums, total = np.zeros(max(blocks) * max(sides), np.int32), x.sum(dtype=np.int64)
    params = {"block_size_x": sides, "TILE": tiles, "BLOCKS": blocks}
    check = {
        "answer": [np.array(total), None, None],
        "verify": lambda answer, outputs, atol: outputs[0].sum(dtype=np.int64) == answer[0],
    }
    for call in range(12):
        arguments = [sums, x, np.int32(size - (call << 20))]
        more = {"grid_div_x": [], **({} if call else check)}
        results = tune("sum", DIALECTS[device] + SUM, "BLOCKS", arguments, params, **more)
        require(results, len(blocks) * len(sides) * len(tiles))


SCRIPTS = {script.__name__: script for script in (large_space, cub, twelve_calls)}


def require(results: list[dict[str, Any]], count: int) -> None:
    timed = sum(isinstance(result.get("time"), float | np.floating) for result in results)
    if timed < count:
        raise Failed(f"only {timed} of {count} variants were timed")


def let_cupy_use_nvcc() -> None:
    """NVRTC refuses `<cub/cub.cuh>`. Kernel Tuner calls nvcc only through PyCUDA, which has no wheel."""
    cupy: Any = importlib.import_module("cupy")
    module = cupy.RawModule
    cupy.RawModule = lambda code, options, **_: module(code=code, options=options, backend="nvcc")


def run_script(script: str, tuner: str, device: str) -> None:
    """Prints the seconds of each call."""
    tune_kernel = importlib.import_module(tuner).tune_kernel
    if (script, tuner) == ("cub", "kernel_tuner"):
        let_cupy_use_nvcc()

    def tune(*arguments: Any, **more: Any) -> Any:
        start = time.perf_counter()
        results, _ = tune_kernel(*arguments, quiet=True, **more)
        print(time.perf_counter() - start, flush=True)
        return results

    SCRIPTS[script](tune, device)


def measure(graphrun: Path, script: str, tuner: str, device: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        caches = ("GRAPHRUN_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR")
        paths = [CHECKOUT / "python", CHECKOUT / "benches", os.environ.get("PYTHONPATH", "")]
        environment = os.environ | {name: f"{folder}/{name}" for name in caches}
        environment.pop("GRAPHRUN_SHARED_CACHE", None)
        environment |= {
            "GRAPHRUN_BINARY": str(graphrun),
            "GRAPHRUN_DEVICE": device,
            "PYOPENCL_NO_CACHE": "1",
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
        }
        code = f"import {Path(__file__).stem} as jobs; jobs.run_script{script, tuner, device}"
        done = subprocess.run(
            [sys.executable, "-c", code],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode != 0:
        raise Failed(done.stderr[-1500:])
    first, *later = map(float, done.stdout.split())
    each = f" (the first call {first:.1f} s, then {np.median(later):.1f} s each)" if later else ""
    return f"{first + sum(later):.1f} s{each}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphrun", type=Path, help="the binary under test")
    parser.add_argument("--device", choices=DIALECTS, default="gpu", help="CUDA, or small OpenCL")
    parser.add_argument("--only", choices=SCRIPTS, action="append")
    options, has_failed = parser.parse_args(), False
    scripts = [name for name in SCRIPTS if name != "cub" or options.device == "gpu"]
    for script in options.only or scripts:
        for tuner, title in TUNERS.items():
            try:
                outcome = measure(options.graphrun.resolve(), script, tuner, options.device)
            except Failed as error:
                outcome, has_failed = f"failed\n{error}", True
            print(f"{script}, {title}: {outcome}", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())

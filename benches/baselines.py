"""Compares the time that graphrun gives a Python baseline with the same function timed by hand."""

import json
import statistics
import timeit
from collections.abc import Iterator
from typing import Any

import numpy as np

from harness import Bench, Result, Row, peer_module

KERNEL = """
kernel void wave(global const float *x, global float *y) {
    y[get_global_id(0)] = sin(x[get_global_id(0)]) * 2;
}
"""
FUNCTIONS = """
import numpy as np
def plain(x): return np.sin(x) * 2
def eager(x): return x.sin() * 2
"""


def as_baseline(bench: Bench, device: str, size: int, baseline: dict[str, str]) -> float:
    bench.device(device)
    (bench.folder / "wave.cl").write_text(KERNEL)
    (bench.folder / "functions.py").write_text(FUNCTIONS)
    x = {"name": "x", "type": "f32", "shape": [size], "fill": "random"}
    y = {"name": "y", "type": "f32", "shape": [size], "access": "out"}
    table: dict[str, Any] = {"source": "wave.cl", "entry": "wave", "global": [size], "args": [x, y]}
    table |= {"reference": {"python": "functions.py:plain"}}
    bench.write_manifest({"kernel": {"wave": {**table, "baseline": {"it": baseline}}}})
    bench.run("make", "--no-audit", "--device", device)
    results = json.loads((bench.folder / "results/wave/results.json").read_text())
    return float(results["best"][0]["baselines"]["it"]["time_ms"])


def with_numpy(bench: Bench) -> Iterator[Result]:
    size = 1 << 22
    ours = as_baseline(bench, "cpu", size, {"python": "functions.py:plain"})
    x = np.random.default_rng(0).uniform(-1, 1, size).astype(np.float32)
    by_hand = statistics.median(timeit.repeat(lambda: np.sin(x) * 2, number=1, repeat=60))
    yield Result("`timeit`", ours, by_hand * 1e3, "ms", lower_is_better=True)


def with_torch(bench: Bench) -> Iterator[Result]:
    size = 1 << 26
    ours = as_baseline(bench, "gpu", size, {"python": "functions.py:eager", "tensors": "torch"})
    torch: Any = peer_module("torch", "torch")
    x = torch.rand(size, device="cuda") * 2 - 1
    by_hand = peer_module("triton.testing", "triton").do_bench(lambda: x.sin() * 2)
    yield Result("Triton's `do_bench`", ours, by_hand, "ms", lower_is_better=True)


ROWS = [Row("A NumPy baseline, CPU", with_numpy), Row("A PyTorch baseline, GPU", with_torch)]

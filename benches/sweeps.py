"""Compares a cold sweep with Kernel Tuner's, and loading a stored program with compiling it."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from harness import Bench, Failed, Result, Row, peer_module
from operations import uniform

KERNEL = Path(__file__).with_name("tiled_gemm.cl")
TIMED_LAUNCHES = 7
TOLERANCE = 1e-3
# The size and the space for each kind of device.
SWEEPS: dict[str, tuple[int, Mapping[str, list[int]]]] = {
    "gpu": (
        1024,
        {
            "WG_X": [8, 16],
            "WG_Y": [8, 16],
            "TILE_X": [1, 2, 4, 8],
            "TILE_Y": [1, 2, 4, 8],
            "DEPTH": [4, 8, 16, 32],
            "PAD": [0, 1],
        },
    ),
    "cpu": (
        256,
        {
            "WG_X": [4, 8],
            "WG_Y": [4],
            "TILE_X": [1, 2, 4],
            "TILE_Y": [2, 4],
            "DEPTH": [4, 8],
            "PAD": [0],
        },
    ),
}


def variants(kind: str) -> int:
    return math.prod(len(values) for values in SWEEPS[kind][1].values())


def cold_sweep(kind: str, bench: Bench) -> Iterator[Result]:
    name = bench.device(kind)["name"]
    peer_module("kernel_tuner", "kernel_tuner")
    peer_module("pyopencl", "pyopencl")
    n, params = SWEEPS[kind]
    a, b = uniform(1, (n, n), "float32"), uniform(2, (n, n), "float32")
    for stem, array in ("a", a), ("b", b), ("d", (a.astype("float64") @ b).astype("float32")):
        np.save(bench.folder / f"{stem}.npy", array)
    shutil.copy(KERNEL, bench.folder)
    target = {
        "source": KERNEL.name,
        "global": [f"{n} // TILE_X", f"{n} // TILE_Y"],
        "local": ["WG_X", "WG_Y"],
        "args": [
            {"name": "n", "type": "i32", "value": n},
            {"name": "a", "type": "f32", "file": "a.npy"},
            {"name": "b", "type": "f32", "file": "b.npy"},
            {"name": "d", "type": "f32", "shape": [n, n], "access": "out"},
        ],
        "check": {"d": {"file": "d.npy", "atol": TOLERANCE}},
        "timing": {"warmup": 0, "repeats": TIMED_LAUNCHES, "flush_cache": False},
        "audit": False,
        "tune": {"params": params, "strategy": "exhaustive"},
    }
    bench.write_manifest({"kernel": {KERNEL.stem: target}})
    start = time.perf_counter()
    bench.run("make", "--quiet", "--device", kind, "--trace", "trace.json")
    ours = time.perf_counter() - start
    results = json.loads((bench.folder / "results" / KERNEL.stem / "results.json").read_text())
    if [trial["status"] for trial in results["trials"]] != ["ok"] * variants(kind):
        raise Failed("not every variant of graphrun's sweep is valid")

    caches = {
        "POCL_CACHE_DIR": str(bench.folder / "pocl"),
        "CUDA_CACHE_PATH": str(bench.folder / "cuda"),
        "PYOPENCL_NO_CACHE": "1",
    }
    peer = subprocess.run(
        [sys.executable, __file__, kind, name],
        cwd=bench.folder,
        env={**os.environ, **caches},
        capture_output=True,
        text=True,
        check=False,
    )
    if peer.returncode != 0:
        raise Failed(f"Kernel Tuner: {peer.stderr[-2000:]}")
    theirs = float(peer.stdout.split()[-1])
    yield Result("Kernel Tuner", variants(kind) / ours, variants(kind) / theirs, "variants/s")


def kernel_tuner_seconds(kind: str, device_name: str) -> float:
    """Times Kernel Tuner's sweep, which checks every answer. Starting Python is not counted."""
    kernel_tuner, opencl = (peer_module(name, name) for name in ("kernel_tuner", "pyopencl"))
    platform, device = next(
        (platform_index, device_index)
        for platform_index, platform in enumerate(opencl.get_platforms())
        for device_index, device in enumerate(platform.get_devices())
        if device.name.strip() == device_name
    )
    n, params = SWEEPS[kind]
    a, b, d = (np.load(f"{stem}.npy") for stem in "abd")
    start = time.perf_counter()
    results, _ = kernel_tuner.tune_kernel(
        KERNEL.stem,
        KERNEL.read_text(),
        (n, n),
        [np.int32(n), a, b, np.zeros_like(d)],
        dict(params),
        grid_div_x=["WG_X", "TILE_X"],
        grid_div_y=["WG_Y", "TILE_Y"],
        block_size_names=["WG_X", "WG_Y"],
        answer=[None, None, None, d],
        atol=TOLERANCE,
        iterations=TIMED_LAUNCHES,
        lang="OpenCL",
        platform=platform,
        device=device,
        quiet=True,
    )
    seconds = time.perf_counter() - start
    if sum(isinstance(result["time"], float) for result in results) != variants(kind):
        raise Failed("not every variant was timed")
    return seconds


def phases_ms(bench: Bench, kind: str, phase: str, *flags: str) -> float:
    """Runs `make`, and returns the traced time of the first `phase` plus the first launch."""
    bench.run("make", "--quiet", "--device", kind, "--trace", "trace.json", *flags)
    events = json.loads((bench.folder / "trace.json").read_text())["traceEvents"]
    phases = (next(e for e in events if e["name"] == name) for name in (phase, "launch"))
    return sum(float(phase["dur"]) for phase in phases) / 1e3


def stored_program(kind: str, bench: Bench) -> Iterator[Result]:
    """Every worker starts with empty driver caches of its own, so only the store can help."""
    bench.device(kind)
    sizes = {"m": 128, "n": 128, "k": 128}
    bench.write_manifest({"kernel": {"g": {"use": "gemm", "vars": sizes, "tune": {"budget": 1}}}})
    built, loaded = [], []
    for _ in range(3):
        shutil.rmtree(bench.folder / "store", ignore_errors=True)
        built.append(phases_ms(bench, kind, "compile"))
        loaded.append(phases_ms(bench, kind, "load", "--remeasure"))
    ours, theirs = statistics.median(loaded), statistics.median(built)
    yield Result("the build from source", ours, theirs, "ms", lower_is_better=True)


ROWS = [
    Row(f"Cold sweep of {variants('gpu')} variants, GPU", partial(cold_sweep, "gpu")),
    Row(f"Cold sweep of {variants('cpu')} variants, CPU", partial(cold_sweep, "cpu")),
    Row("Load and first launch of a stored program, GPU", partial(stored_program, "gpu")),
    Row("Load and first launch of a stored program, CPU", partial(stored_program, "cpu")),
]

if __name__ == "__main__":
    print(kernel_tuner_seconds(*sys.argv[1:]))

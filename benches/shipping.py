"""What a shipped function loses on sizes that were not tuned, and what a call costs the host."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from harness import CHECKOUT, Bench, Failed, Result, Row, peer_module

Shape = tuple[int, int, int]
# Each shape is m, n and k on a CPU. On a GPU, each size above 16 is eight times as large.
TUNED = [
    *[(64, 64, 64), (128, 128, 128), (256, 256, 256), (512, 512, 512)],
    *[(1, 512, 512), (16, 512, 512), (32, 1024, 256), (128, 512, 1024)],
    *[(512, 32, 512), (1024, 128, 64), (64, 64, 1024), (384, 768, 192)],
]
OTHERS = [
    *[(96, 96, 96), (200, 200, 200), (360, 360, 360), (640, 640, 640)],
    *[(4, 768, 384), (12, 384, 768), (48, 896, 448), (100, 700, 300)],
    *[(700, 48, 300), (800, 200, 80), (80, 80, 800), (333, 555, 222)],
]
ROUNDS = 3


def package() -> Any:
    sys.path.insert(0, str(CHECKOUT / "python"))
    return peer_module("graphrun", "graphrun")


def gemm(shapes: list[Shape], is_gpu: bool) -> dict[str, Any]:
    def scaled(size: int) -> int:
        return size * 8 if is_gpu and size > 16 else size

    problems = [dict(zip("mnk", map(scaled, shape), strict=True)) for shape in shapes]
    form = {"language": "cuda", "vars": {"type": "bf16"}} if is_gpu else {}
    return {"use": "gemm", "problems": problems, **form}


def other_shapes(bench: Bench, device: str) -> Iterator[Result]:
    """The shipped variant and each shape's own winner are timed again in turns, and validated."""
    bench.device(device)
    own = gemm(OTHERS, device == "gpu")
    bench.write_manifest({"kernel": {"gemm": gemm(TUNED, device == "gpu"), "own": own}})
    targets = bench.run("make", "--quiet", "--no-audit", "--device", device)["targets"]
    bench.run("ship", "--quiet", "results/gemm", "-o", "shipped")
    shipped, pairs = package().load(bench.folder / "shipped"), {}
    winners = next(target["winners"] for target in targets if target["name"] == "own")
    dtype = np.uint16 if device == "gpu" else np.float32
    for number, (problem, winner) in enumerate(zip(own["problems"], winners, strict=True)):
        m, n, k = problem.values()
        chosen = shipped.choice(np.empty((m, k), dtype), np.empty((k, n), dtype))
        for side, params in [("shipped", chosen), ("own", winner["params"])]:
            space = {"params": {name: [value] for name, value in params.items()}}
            pairs[f"{side}{number}"] = {**own, "problems": [problem], "tune": space}
    bench.write_manifest({"kernel": pairs})
    least = dict.fromkeys(pairs, float("inf"))
    for _ in range(ROUNDS):
        for target in bench.run("make", "-q", "--no-audit", "--remeasure", "--device", device)[
            "targets"
        ]:
            least[target["name"]] = min(least[target["name"]], target["winners"][0]["time_ms"])
    ours, theirs = (
        statistics.geometric_mean(
            2e-6 * np.prod([*problem.values()]) / least[f"{side}{number}"]
            for number, problem in enumerate(own["problems"])
        )
        for side in ["shipped", "own"]
    )
    yield Result("each shape tuned by itself", ours, theirs, "GFLOP/s")


def call_from_c(bench: Bench) -> Iterator[Result]:
    bench.device("cpu")
    bench.write_manifest({"kernel": {"gemm": {**gemm(TUNED, False), "tune": {"budget": 4}}}})
    bench.run("make", "--quiet", "--no-audit", "--device", "cpu")
    bench.run("ship", "--quiet", "results/gemm", "-o", ".")
    source = CHECKOUT / "benches" / "shipping.c"
    subprocess.run(["cc", "-O2", "-I.", source, "-lOpenCL", "-lm"], cwd=bench.folder, check=True)

    def run(*arguments: str) -> list[float]:
        environment = {**os.environ, "POCL_CACHE_DIR": str(bench.folder / f"empty{len(arguments)}")}
        done = subprocess.run(
            [bench.folder / "a.out", *arguments], env=environment, capture_output=True, check=False
        )
        if done.returncode:
            raise Failed("the shipped GEMM has failed, or is wrong")
        return [float(word) for word in done.stdout.split()]

    (call, direct, opening, sources), (*_, compiling, _) = run(), run("from source")
    if sources:
        raise Failed("the header has compiled a source on the device that was tuned")
    yield Result("the driver's calls alone", call, direct, "µs", lower_is_better=True)
    yield Result("the first answer, from source", opening, compiling, "ms", lower_is_better=True)


def call_from_torch(bench: Bench) -> Iterator[Result]:
    """Both sides allocate their output. The kernels are so short that the host is the limit."""
    bench.device("gpu")
    torch, peer = peer_module("torch", "torch"), peer_module("triton_rmsnorm", "triton")
    shutil.copytree(CHECKOUT / "examples" / "rmsnorm", bench.folder, dirs_exist_ok=True)
    bench.run("ship", "--quiet", "results/rmsnorm", "-o", "shipped")
    x, weight = (
        torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in [(7, 1000), 1000]
    )
    wanted = torch.nn.functional.rms_norm(x.float(), [1000], weight.float(), 1e-6).bfloat16()

    def microseconds(function: Callable[..., Any]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(500):
            answer = function(x, weight, eps=1e-6)
        seconds = time.perf_counter() - start
        if not torch.allclose(answer, wanted, rtol=2e-2, atol=1e-5):
            raise Failed("an RMSNorm is wrong")
        return seconds / 500 * 1e6

    sides = [package().load(bench.folder / "shipped"), peer.rmsnorm]
    rounds = [[microseconds(side) for side in sides] for _ in range(21)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    yield Result("Triton", ours, theirs, "µs", lower_is_better=True)


ROWS = [
    Row("Shipped f32 GEMM on 12 other shapes, CPU", lambda bench: other_shapes(bench, "cpu")),
    Row("Shipped bf16 GEMM on 12 other shapes, GPU", lambda bench: other_shapes(bench, "gpu")),
    Row("A call of a shipped GEMM from C, CPU", call_from_c),
    Row("A call of a shipped RMSNorm from PyTorch, GPU", call_from_torch),
]

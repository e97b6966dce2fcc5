"""Compares `graphrun.autotune` with `triton.autotune`, on 48 configs of a matrix product."""

import importlib
import itertools
import json
import os
import runpy
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from harness import CHECKOUT, Bench, Failed, Result, Row, peer_module

N = 2048
NAMES = ["BLOCK_M", "BLOCK_N", "BLOCK_K"]
SPACE = list(itertools.product([64, 128], [64, 128, 256], [32, 64], [4, 8], [3, 4]))
CALLS = 2000


def tune_with(tuner: str, *rivals: str) -> Any:
    """Tunes in this process. Also times the winner and the rivals, which are positions in `SPACE`."""
    torch, triton = (importlib.import_module(name) for name in ["torch", "triton"])
    matmul = runpy.run_path(str(CHECKOUT / "examples/triton/matmul.py"))["matmul"]
    configs = [triton.Config(dict(zip(NAMES, point)), *point[3:]) for point in SPACE]
    tuned = importlib.import_module(tuner).autotune(configs, key=["m", "n", "k"])(matmul)
    a, b, c = (2 * torch.rand(N, N, device="cuda", dtype=torch.half) - 1 for _ in range(3))

    def call(function: Any, size: int, **options: Any) -> None:
        def grid(meta: Any) -> tuple[int, int]:
            return triton.cdiv(size, meta["BLOCK_M"]), triton.cdiv(size, meta["BLOCK_N"])

        function[grid](a, b, c, N, N, N, **options)

    torch.cuda.synchronize()
    start = time.perf_counter()
    call(tuned, N)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    torch.testing.assert_close(c.float(), a.float() @ b.float(), atol=0.05, rtol=1e-2)
    # An empty grid launches nothing, so this is the host's cost alone.
    start = time.perf_counter()
    for _ in range(CALLS):
        call(tuned, 0)
    call_us = (time.perf_counter() - start) / CALLS * 1e6
    winner = configs.index(tuned.best_config)

    def time_us(at: int) -> float:
        launch = lambda: call(matmul, N, **configs[at].all_kwargs())
        return 1e3 * float(triton.testing.do_bench(launch, return_mode="median"))

    times = [time_us(at) for at in [winner, *map(int, rivals)]]
    return {"seconds": seconds, "call_us": call_us, "winner": winner, "times_us": times}


def compare(bench: Bench) -> Iterator[Result]:
    bench.device("gpu")
    peer_module("triton", "triton")

    def process(tuner: str, *rivals: str) -> Any:
        variables = {
            "TRITON_CACHE_DIR": str(bench.folder / f"triton-of-{tuner}"),
            "XDG_CACHE_HOME": str(bench.folder),
            "GRAPHRUN_CACHE": str(bench.folder / "store"),
            "GRAPHRUN_BINARY": str(bench.graphrun),
            "PYTHONPATH": str(CHECKOUT / "python"),
        }
        command = [sys.executable, __file__, tuner, *rivals]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, check=False)
        if done.returncode:
            raise Failed(f"{tuner}: {done.stderr.decode()[-2000:]}")
        return json.loads(done.stdout)

    theirs = process("triton")
    ours = process("graphrun", str(theirs["winner"]))
    yield Result("triton.autotune, cold", ours["seconds"], theirs["seconds"], "s", True)
    yield Result("its winner", ours["times_us"][0], ours["times_us"][1], "µs", True)
    yield Result("its cost of a call", ours["call_us"], theirs["call_us"], "µs", True)
    yield Result("a new process, no peer", process("graphrun")["seconds"], None, "s", True)


ROWS = [Row(f"Tuning {len(SPACE)} configs of a Triton matmul", compare)]

if __name__ == "__main__":
    print(json.dumps(tune_with(*sys.argv[1:])))

"""Compares GEMM on the CPU's OpenCL device with OpenBLAS and CLBlast on the same cores."""

import statistics
import time
from collections.abc import Callable, Iterator

import numpy as np

import clblast
from harness import Bench, Missing, Result, Row
from operations import Tuned, check_close, tune, uniform

SIZE = 1024
GIGAFLOP = 2e-9 * SIZE**3
TOLERANCE = 2e-5


def seconds(call: Callable[[], object], repeats: int) -> float:
    """Returns the median time of a call. The first call only warms up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def in_turns(
    ours: Tuned, call: Callable[[], object], turns: int, repeats: int
) -> tuple[float, float]:
    """Returns graphrun's GFLOP/s and the peer's, each from its best turn.

    The best turn is the fairest, because other programs can only add time.
    """
    rounds = []
    for _ in range(turns):
        rounds.append((ours.again().seconds, seconds(call, repeats)))
        # OpenBLAS's threads spin before they sleep, which would slow graphrun's next turn.
        time.sleep(0.3)
    own, theirs = (GIGAFLOP / min(times) for times in zip(*rounds, strict=True))
    return own, theirs


def gemm(bench: Bench) -> Iterator[Result]:
    a, b = (uniform(seed, (SIZE, SIZE), "float32") for seed in range(2))
    want = a.astype(np.float64) @ b.astype(np.float64)
    ours = tune(bench, "cpu", "gemm", {"a": a, "b": b})
    check_close("graphrun", ours.output("d.npy"), want, TOLERANCE)

    blas = np.show_config(mode="dicts")["Build Dependencies"]["blas"]
    if "openblas" not in blas["name"]:
        raise Missing(f"OpenBLAS (this NumPy uses {blas['name']})")
    d = np.full_like(a, np.nan)
    own, theirs = in_turns(ours, lambda: np.matmul(a, b, out=d), turns=5, repeats=15)
    check_close("OpenBLAS", d, want, TOLERANCE)
    yield Result(f"OpenBLAS {blas['version']}", own, theirs, "GFLOP/s")

    product = clblast.Product(bench.device("cpu")["name"], a, b)
    own, theirs = in_turns(ours, product.run, turns=2, repeats=3)
    check_close("CLBlast", product.result(), want, TOLERANCE)
    yield Result("CLBlast, not tuned", own, theirs, "GFLOP/s")


ROWS = [Row(f"CPU f32 GEMM, {SIZE}", gemm)]

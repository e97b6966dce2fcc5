"""Compares a cold run that audits its winner with one that does not."""

import shutil
import statistics
import time
from collections.abc import Iterator

from harness import Bench, Failed, Result, Row

ROUNDS = 3


def seconds(bench: Bench, *arguments: str) -> float:
    start = time.perf_counter()
    winners = bench.run("make", "--quiet", *arguments)["targets"][0]["winners"]
    elapsed = time.perf_counter() - start
    if not all(winner["checked"] for winner in winners):
        raise Failed("a winner is not validated")
    return elapsed


def cost(bench: Bench, target: str, rounds: int) -> Iterator[Result]:
    """The audit is timed by itself after the sweep, so that the sweep's noise does not hide it."""
    sweeps, audits = [], []
    for _ in range(rounds):
        for folder in ["store", "results", ".graphrun"]:
            shutil.rmtree(bench.folder / folder, ignore_errors=True)
        sweeps.append(seconds(bench, target, "--no-audit"))
        audits.append(seconds(bench, target))
    sweep, audit = statistics.median(sweeps), statistics.median(audits)
    yield Result("without the audit", sweep + audit, sweep, "s", lower_is_better=True)


def gemm(bench: Bench) -> Iterator[Result]:
    bench.copy_library()
    yield from cost(bench, "results/gemm", 1)


def first_project(bench: Bench) -> Iterator[Result]:
    bench.run("init")
    yield from cost(bench, "results/blur", ROUNDS)


ROWS = [Row("A cold `results/gemm`", gemm), Row("The project of `init`, cold", first_project)]

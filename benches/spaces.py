"""Compares how graphrun and Kernel Tuner count and search the spaces under GRAPHRUN_CORPUS."""

import contextlib
import csv
import json
import math
import os
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from harness import Bench, Failed, Missing, Result, Row, peer_module

ROUNDS = 5
SEEDS = range(20)
BUDGETS = (25, 50, 100, 200)
PRIOR_BUDGET = 25
MAX_THREADS = 1024
# The time that stands for a failed variant. It is finite, as in Kernel Tuner.
FAILURE = 1e20

Times = dict[tuple[int, ...], float]


def corpus(part: str) -> Path:
    folder = os.environ.get("GRAPHRUN_CORPUS")
    if not folder or not (Path(folder) / part).exists():
        raise Missing(f"{part} under GRAPHRUN_CORPUS")
    return Path(folder).resolve() / part


def searchspace(*arguments: object) -> Any:
    module = peer_module("kernel_tuner.searchspace", "kernel_tuner")
    return module.Searchspace(*arguments)


def timed(count: Callable[[], int]) -> tuple[int, float]:
    start = time.perf_counter()
    return count(), (time.perf_counter() - start) * 1000


def count_space(name: str, bench: Bench) -> Iterator[Result]:
    """Times the whole `graphrun plan` process, but only Kernel Tuner's construction of a space."""
    path = corpus(f"t1/{name}.json")
    space = json.loads(path.read_text())["ConfigurationSpace"]
    # Kernel Tuner also reads these lists of values with `eval`.
    params = {param["Name"]: eval(param["Values"]) for param in space["TuningParameters"]}
    conditions = [condition["Expression"] for condition in space["Conditions"]]
    ours, theirs = [], []
    for _ in range(ROUNDS):
        valid, our_ms = timed(lambda: bench.run("plan", str(path))["sweeps"][0]["valid"])
        size, their_ms = timed(lambda: searchspace(params, conditions, MAX_THREADS).size)
        if valid != size:
            raise Failed(f"graphrun counts {valid} configurations, and Kernel Tuner {size}")
        ours.append(our_ms)
        theirs.append(their_ms)
    medians = statistics.median(ours), statistics.median(theirs)
    yield Result("Kernel Tuner", *medians, "ms", lower_is_better=True)


def recorded_space(names: Sequence[str], times: Times) -> Any:
    """Builds a space with Kernel Tuner's solver, as a real run does.

    Kernel Tuner's search does worse on a space whose variants are in the recording's order.
    """

    def is_recorded(*values: Any) -> bool:
        by_name = isinstance(values[0], dict)
        return (tuple(values[0][name] for name in names) if by_name else values) in times

    params = {name: sorted({point[at] for point in times}) for at, name in enumerate(names)}
    return searchspace(params, is_recorded, MAX_THREADS)


class Spent(Exception):
    """Ends the peer's search."""


def grey_wolf(space: Any, times: Times, seed: int) -> list[float]:
    """Returns the times of the variants that Kernel Tuner's grey wolf strategy tries, in order.

    It is Kernel Tuner's best strategy on these spaces. Trying a variant again costs no budget.
    """
    module = peer_module("kernel_tuner.strategies.gen_adaptive_tabu_greywolf", "kernel_tuner")
    seen: Times = {}

    def cost(point: Sequence[int], **_: object) -> float:
        seen[tuple(point)] = times[tuple(point)]
        if len(seen) == max(BUDGETS):
            raise Spent
        return seen[tuple(point)]

    random.seed(seed)
    np.random.seed(seed)
    defaults = [default for _, default in module._options.values()]
    with contextlib.suppress(Spent):
        module.AdaptiveTabuGreyWolf(space, cost, *defaults, False).run()
    return list(seen.values())


def search_spaces(bench: Bench) -> Iterator[Result]:
    """Scores each search as the optimum divided by the best time found, and yields the means."""
    ours: dict[int, list[float]] = {budget: [] for budget in BUDGETS}
    theirs: dict[int, list[float]] = {budget: [] for budget in BUDGETS}
    for path in sorted(corpus("spaces").glob("*.csv")):
        (*names, _), *rows = csv.reader(path.read_text().splitlines())
        times = {tuple(map(int, row[:-1])): float(row[-1] or FAILURE) for row in rows}
        optimum = min(times.values())
        space = recorded_space(names, times)
        for seed in SEEDS:
            met = grey_wolf(space, times, seed)
            for budget in BUDGETS:
                found = bench.run("replay", str(path), f"--budget={budget}", f"--seed={seed}")
                recorded = times[tuple(found["params"].values())]
                if found["evaluations"] != budget or not math.isclose(found["best_ms"], recorded):
                    raise Failed(f"{path.name} does not agree with the replay: {found}")
                ours[budget].append(optimum / recorded)
                theirs[budget].append(optimum / min(met[:budget]))
    for budget in BUDGETS:
        means = statistics.mean(ours[budget]), statistics.mean(theirs[budget])
        yield Result("Kernel Tuner's grey wolf", *means, f"of the optimum in {budget} trials")


def mean_score(bench: Bench, path: Path, *flags: str) -> float:
    """The mean over the seeds of the optimum divided by the best time in a short replay."""
    _, *rows = csv.reader(path.read_text().splitlines())
    optimum = min(float(row[-1] or FAILURE) for row in rows)
    command = ["replay", str(path), f"--budget={PRIOR_BUDGET}", *flags]
    found = (bench.run(*command, f"--seed={seed}")["best_ms"] for seed in SEEDS)
    return statistics.mean(optimum / float(best or FAILURE) for best in found)


def search_with_priors(bench: Bench) -> Iterator[Result]:
    """A recording is named KERNEL_DEVICE.csv, and its prior is the same kernel's on another GPU."""
    informed, cold = [], []
    for path in sorted(corpus("spaces").glob("*.csv")):
        for prior in corpus("priors").glob(f"{path.name.split('_')[0]}_*.csv"):
            informed.append(mean_score(bench, path, f"--prior={prior}"))
            cold.append(mean_score(bench, path))
    means = statistics.mean(informed), statistics.mean(cold)
    yield Result("graphrun without the prior", *means, f"of the optimum in {PRIOR_BUDGET} trials")


ROWS = [
    Row("Count the T1 GEMM space", partial(count_space, "gemm_milo")),
    Row("Count the T1 hotspot space", partial(count_space, "hotspot_milo")),
    Row("Search the recorded spaces", search_spaces),
    Row("Search with a prior", search_with_priors),
]

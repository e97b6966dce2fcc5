"""Compares the time that graphrun and ninja take to decide what is out of date."""

import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import Bench, Failed, Missing, Result, Row

SOURCES_IN_A_FOLDER = 500
ROUNDS = 11


def source(index: int) -> str:
    return f"src/{index // SOURCES_IN_A_FOLDER}/{index}.txt"


def write_graphs(folder: Path, nodes: int) -> None:
    """Writes the same graph for graphrun and ninja: each source file is copied twice in a chain."""
    manifest, rules = [], ["rule cp\n  command = cp $options $in $out\n"]
    for index in range(nodes // 2):
        path = folder / source(index)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{index}\n")
        for name, given in (f"a{index}", source(index)), (f"b{index}", f"results/a{index}/o"):
            manifest.append(
                f'[step.{name}]\nrun = ["cp", "{given}", "o"]\n'
                f'inputs = ["{given}"]\noutputs = ["o"]\n'
            )
            rules.append(f"build built/{name}/o: cp {given.replace('results/', 'built/')}\n")
    (folder / "graphrun.toml").write_text("".join(manifest))
    (folder / "build.ninja").write_text("".join(rules))


def timed(bench: Bench, *command: str) -> tuple[float, float]:
    """Returns a process's time in milliseconds and its peak memory in megabytes.

    The memory is an upper bound, because Linux counts this script's memory before the `exec` too.
    """
    environment = {**os.environ, "GRAPHRUN_CACHE": str(bench.folder / "store")}
    environment.pop("GRAPHRUN_SHARED_CACHE", None)
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=bench.folder, env=environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    elapsed = time.perf_counter() - start
    process.returncode = status
    if status != 0:
        raise Failed(f"{' '.join(command)} ended with status {status}")
    return elapsed * 1e3, usage.ru_maxrss / 1e3


def in_turns(
    bench: Bench, commands: list[list[str]], before: Callable[[int], object] = int
) -> list[tuple[float, float]]:
    """Runs the commands in turn, and returns each one's median time and its peak memory."""
    rounds = []
    for number in range(ROUNDS):
        before(number)
        rounds.append([timed(bench, *command) for command in commands])
    return [
        (statistics.median(ms for ms, _ in runs), max(mb for _, mb in runs))
        for runs in zip(*rounds, strict=True)
    ]


def nodes_run(bench: Bench, *arguments: str) -> int:
    kinds = bench.run("make", "--quiet", *arguments)["nodes"].values()
    return sum(int(kind["ran"]) for kind in kinds)


def chains(nodes: int, bench: Bench) -> Iterator[Result]:
    if not shutil.which("ninja"):
        raise Missing("ninja")
    write_graphs(bench.folder, nodes)
    commands = [[str(bench.graphrun), "make", "--quiet", "-j2"], ["ninja", "-j2"]]
    (ours, _), (theirs, _) = (timed(bench, *command) for command in commands)
    yield Result("ninja, cold", ours / 1e3, theirs / 1e3, "s", lower_is_better=True)
    # graphrun reads a file again if it has only just changed, so let the files age.
    time.sleep(3)
    if nodes_run(bench) != 0:
        raise Failed("a second run executed nodes")
    (ours, memory), (theirs, _) = in_turns(bench, commands)
    yield Result("ninja, nothing to do", ours, theirs, "ms", lower_is_better=True)

    changed = bench.folder / source(7)
    (ours, most), (theirs, _) = in_turns(bench, commands, lambda n: changed.write_text(f"{n}!"))
    for tool in "results", "built":
        if (bench.folder / tool / "b7" / "o").read_text() != changed.read_text():
            raise Failed(f"{tool}/b7/o is stale")
    yield Result("ninja, one input changed", ours, theirs, "ms", lower_is_better=True)
    yield Result("none (peak memory)", max(memory, most), None, "MB", lower_is_better=True)

    def change_command(number: int) -> None:
        options = "-" + "f" * (number + 1)
        for name, pattern, new in [
            ("graphrun.toml", r'(step\.a7\]\nrun = \["cp",)( "-f+",)?', rf'\1 "{options}",'),
            (
                "build.ninja",
                r"(build built/a7/o: .*\n)(  options = .*\n)?",
                rf"\1  options = {options}\n",
            ),
        ]:
            path = bench.folder / name
            path.write_text(re.sub(pattern, new, path.read_text()))

    (ours, _), (theirs, _) = in_turns(bench, commands, change_command)
    change_command(ROUNDS)
    if nodes_run(bench) != 1:
        raise Failed("a changed command has not run exactly one step")
    yield Result("ninja, one command changed", ours, theirs, "ms", lower_is_better=True)


def idle_gemm(bench: Bench) -> Iterator[Result]:
    bench.copy_library()
    nodes_run(bench, "results/gemm")
    time.sleep(3)
    if nodes_run(bench, "results/gemm") != 0:
        raise Failed("a second run executed nodes")
    commands = [
        [str(bench.graphrun), *words] for words in (["make", "results/gemm"], ["--version"])
    ]
    (ours, _), (floor, _) = in_turns(bench, commands)
    yield Result("`graphrun --version`", ours, floor, "ms", lower_is_better=True)


def first_time_after_an_edit(bench: Bench, targets: int) -> float:
    """The seconds until the edited one of a matrix's targets has a new time."""
    source = "kernel void k(global int *y) {{ y[get_global_id(0)] = {}; }}"
    for number in range(targets):
        (bench.folder / f"k{number}.cl").write_text(source.format(0))
    output = {"name": "y", "type": "i32", "shape": [64], "access": "out"}
    table = {"matrix": {"i": [*range(targets)]}, "source": "k{i}.cl", "entry": "k"}
    bench.write_manifest({"kernel": {"k{i}": {**table, "global": [64], "args": [output]}}})
    nodes_run(bench)
    times = []
    for number in range(5):
        (bench.folder / "k0.cl").write_text(source.format(1000 * targets + number))
        start = time.perf_counter()
        nodes_run(bench)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def matrix(bench: Bench) -> Iterator[Result]:
    alone, among_many = (first_time_after_an_edit(bench, targets) for targets in [1, 500])
    yield Result("a project of that one target", among_many, alone, "s", lower_is_better=True)


ROWS = [
    Row("An edit to one of 500 kernel targets", matrix),
    Row("10,000 nodes", partial(chains, 10_000)),
    Row("100,000 nodes", partial(chains, 100_000)),
    Row("Nothing to do for `results/gemm`", idle_gemm),
]

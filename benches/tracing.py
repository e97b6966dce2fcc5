"""Measures what it costs to trace commands, and to check their traces later."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import Bench, Failed, Missing, Result, Row, peer_module
from scheduler import ROUNDS, in_turns, nodes_run, timed

FILES = 20
STEPS = 100

UNIT = """#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "units.h"

static int by_value(const void *a, const void *b) {{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}}

long unit{index}(int n) {{
    double *x = malloc(n * sizeof *x), sum = 0;
    for (int i = 0; i < n; i++) x[i] = sin(i * {index}.5);
    qsort(x, n, sizeof *x, by_value);
    for (int i = 0; i < n; i++) sum += x[i] * x[i];
    free(x);
    return sum >= 0 ? EDITION : -1;
}}
"""

MAKEFILE = """CFLAGS = -O2
main: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(CC) $^ -o $@ -lm
"""

# The program opens files all the time, which a tracer would make many times slower.
OPENER = r"""#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(void) {
    struct timespec a, b;
    clock_gettime(CLOCK_MONOTONIC, &a);
    for (int i = 0; i < 20000; i++) close(open("/etc/passwd", O_RDONLY));
    clock_gettime(CLOCK_MONOTONIC, &b);
    double ms = (b.tv_sec - a.tv_sec) * 1e3 + (b.tv_nsec - a.tv_nsec) / 1e6;
    return fprintf(fopen("time.json", "w"), "{\"time_ms\": %f}", ms) < 0;
}
"""


def write_sources(folder: Path, edition: int) -> None:
    """Writes a program that prints `edition` times the number of its other files."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    units = range(1, FILES)
    declarations = "".join(f"long unit{index}(int);\n" for index in units)
    (folder / "units.h").write_text(f"#define EDITION {edition}\n{declarations}")
    for index in units:
        (folder / f"unit{index}.c").write_text(UNIT.format(index=index))
    total = " + ".join(f"unit{index}(9)" for index in units)
    main = f'#include <stdio.h>\n#include "units.h"\nint main(void) {{ printf("%ld", {total}); }}\n'
    (folder / "main.c").write_text(main)
    (folder / "Makefile").write_text(MAKEFILE)


def build(compiler: str, bench: Bench) -> Iterator[Result]:
    """graphrun's time is its whole process, with copying the sources and storing the binary."""
    for program in "make", compiler:
        if not shutil.which(program):
            raise Missing(program)
    make = ["make", f"CC={compiler}", "-sC"]
    step = {"run": [*make, "src"], "inputs": ["src"], "outputs": ["src/main"]}
    bench.write_manifest({"step": {"build": step}})

    def edit(edition: int) -> None:
        for name in "src", "by-hand":
            write_sources(bench.folder / name, edition)

    commands = [[str(bench.graphrun), "make", "--quiet"], [*make, "by-hand"]]
    (ours, _), (theirs, _) = in_turns(bench, commands, edit)
    for binary in "results/build/src/main", "by-hand/main":
        if int(subprocess.check_output(bench.folder / binary)) != (ROUNDS - 1) * (FILES - 1):
            raise Failed(f"{binary} is stale")
    yield Result("`make` by hand", ours, theirs, "ms", lower_is_better=True)


def timed_run(bench: Bench) -> Iterator[Result]:
    (bench.folder / "opener.c").write_text(OPENER)
    subprocess.run(["cc", "-O2", "opener.c", "-o", "opener"], cwd=bench.folder, check=True)
    program = {"run": ["./opener"], "measurements": "time.json", "timing": {"repeats": 5}}
    bench.write_manifest({"program": {"opener": program}})
    ours, theirs = [], []
    for _ in range(ROUNDS):
        bench.run("make", "--quiet", "--remeasure")
        results = json.loads((bench.folder / "results/opener/results.json").read_text())
        ours.append(results["best"][0]["time_ms"])
        for _ in range(5):
            timed(bench, "./opener")
            theirs.append(json.loads((bench.folder / "time.json").read_text())["time_ms"])
    medians = map(statistics.median, (ours, theirs))
    yield Result("the binary by hand", next(medians), next(medians), "ms", lower_is_better=True)


def idle_steps(bench: Bench) -> Iterator[Result]:
    peer_module("numpy", "numpy")
    script = "import sys, numpy; numpy.savetxt('o', numpy.loadtxt(sys.argv[1], ndmin=1), '%d')"
    programs = {"numpy": [sys.executable, "-c", script, "{}"], "cp": ["cp", "{}", "o"]}
    commands = []
    for name, words in programs.items():
        project = replace(bench, folder=bench.folder / name)
        project.folder.mkdir()
        steps = {}
        for index in range(STEPS):
            (project.folder / f"{index}.txt").write_text(f"{index}\n")
            run = [word.replace("{}", f"{index}.txt") for word in words]
            steps[f"s{index}"] = {"run": run, "inputs": [f"{index}.txt"], "outputs": ["o"]}
        project.write_manifest({"step": steps})
        commands.append([str(bench.graphrun), "make", "--quiet", "-C", name])
        timed(bench, *commands[-1])
        if (project.folder / "results/s7/o").read_text() != "7\n":
            raise Failed(f"{name}/results/s7/o is wrong")
    # graphrun reads a file again if it has only just changed, so let the files age.
    os.sync()
    time.sleep(3)
    if any(nodes_run(bench, "-C", name) for name in programs):
        raise Failed("a second run executed nodes")
    (ours, _), (theirs, _) = in_turns(bench, commands)
    yield Result(f"{STEPS} steps of `cp`", ours, theirs, "ms", lower_is_better=True)


ROWS = [
    Row(f"Building {FILES} C files through `make`, with gcc", partial(build, "gcc")),
    Row(f"Building {FILES} C files through `make`, with clang", partial(build, "clang")),
    Row("The reported time of a program that opens files", timed_run),
    Row(f"Nothing to do for {STEPS} steps that import NumPy", idle_steps),
]

"""Counts the false alarms and the misses of `graphrun compare` on the CPU."""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Bench

SOURCE = """
kernel void iterate(global const float *x, global float *y) {
    size_t i = get_global_id(0);
    float v = x[i];
    for (int round = 0; round < ROUNDS; round++) v = v * v * 0.25f + 0.5f;
    y[i] = v;
}
"""
# Each kernel's number of work-items, and the rounds of arithmetic in one work-item.
KERNELS = {"copy": (1 << 20, 0), "short": (1 << 16, 32), "long": (1 << 18, 64)}

PROGRAM = """
int main(void) {
    volatile unsigned state = 1;
    for (long step = 0; step < STEPS; step++) state = state * 3 + 1;
}
"""
# The steps of each CK program. They have no timer file, so the wall clock times them.
PROGRAMS = {"short-program": 3_000_000, "long-program": 24_000_000}


def write_program(folder: Path, steps: int) -> None:
    meta = {
        "source_files": ["main.c"],
        "build_compiler_vars": {"STEPS": steps},
        "compile_deps": {"compiler": {"tags": "compiler,lang-c"}},
        "run_cmds": {"default": {"run_time": {"run_cmd_main": "$#BIN_FILE#$"}}},
    }
    (folder / ".cm").mkdir(parents=True)
    (folder / ".cm" / "meta.json").write_text(json.dumps(meta))
    (folder / "main.c").write_text(PROGRAM)


def project(graphrun: Path, folder: Path, work: int) -> Bench:
    folder.mkdir()
    (folder / "iterate.cl").write_text(SOURCE)
    kernels = {
        name: {
            "source": "iterate.cl",
            "entry": "iterate",
            "defines": {"ROUNDS": rounds},
            "global": [items * work],
            "local": [64],
            "args": [
                {"name": "x", "type": "f32", "shape": [items * work], "fill": 0.5},
                {"name": "y", "type": "f32", "shape": [items * work], "access": "out"},
            ],
        }
        for name, (items, rounds) in KERNELS.items()
    }
    for name, steps in PROGRAMS.items():
        write_program(folder / "program" / name, steps * work)
    bench = Bench(graphrun, folder, 0)
    bench.write_manifest({"kernel": kernels})
    return bench


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphrun", type=Path, help="the binary to measure")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--busy", type=int, default=4, help="the most competing processes")
    arguments = parser.parse_args()
    graphrun, chance = arguments.graphrun.resolve(), random.Random(1)

    def measure(bench: Bench) -> Path:
        with busy_processes(chance.randint(0, arguments.busy)):
            bench.run("make", "--remeasure", "--device", "cpu")
            bench.run("make", "--remeasure", *(f"program/{name}" for name in PROGRAMS))
        return bench.folder / "results"

    alarms: Counter[tuple[str, int]] = Counter()
    times: dict[str, list[float]] = {name: [] for name in [*KERNELS, *PROGRAMS]}
    with tempfile.TemporaryDirectory(prefix="graphrun-gate-") as root:
        projects = {work: project(graphrun, Path(root, str(work)), work) for work in (1, 2)}
        baseline = Path(root, "baseline")
        measure(projects[1])
        for _ in range(arguments.rounds):
            shutil.copytree(projects[1].folder / "results", baseline, dirs_exist_ok=True)
            for work, bench in projects.items():
                command = [graphrun, "compare", baseline, measure(bench), "--json"]
                printed = subprocess.run(command, capture_output=True, check=False).stdout
                for row in json.loads(printed)["problems"]:
                    alarms[row["target"], work] += row["verdict"] == "slower"
                    times[row["target"]].append(row["old"]["time_ms"])
    print("| Target | Median time, ms | False alarms | Doubled work caught |\n|---|---|---|---|")
    for name, medians in times.items():
        false, caught = (f"{alarms[name, work]} of {arguments.rounds}" for work in (1, 2))
        print(f"| {name} | {min(medians):.2f} to {max(medians):.2f} | {false} | {caught} |")


if __name__ == "__main__":
    main()

"""Counts the false alarms and the misses of `graphrun compare --against`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import Bench

KERNEL = """
kernel void iterate(global const float *x, global float *y) {{
    size_t i = get_global_id(0);
    float v = x[i];
    #pragma unroll 1
    for (int round = 0; round < {rounds}; round++) v = v * v * 0.25f + 0.{constant}f;
    y[i] = v;
}}
"""
PROGRAM = """
int main(void) {{
    volatile unsigned state = 1;
    for (long step = 0; step < {rounds} * STEPS; step++) state = state * 3 + {constant};
}}
"""
ROUNDS = 200
# The work-items of each kernel on a CPU and on a GPU, and the steps in a round of each program.
KERNELS = {"short-kernel": (1 << 10, 1 << 22), "long-kernel": (1 << 16, 1 << 28)}
PROGRAMS = {"short-program": 25_000, "long-program": 150_000}
# The edits take turns with these constants, so that the rounds repeat only the timing.
CONSTANTS = [41, 42, 43]


def manifest(is_gpu: bool) -> dict[str, Any]:
    def kernel(items: int) -> dict[str, Any]:
        x = {"name": "x", "type": "f32", "shape": [items], "fill": 0.5}
        y = {"name": "y", "type": "f32", "shape": [items], "access": "out"}
        launch = {"global": [items], "local": [64], "args": [x, y]}
        return {"source": "iterate.cl", "entry": "iterate", "audit": False, **launch}

    def program(steps: int) -> dict[str, Any]:
        build = ["cc", "-O1", f"-DSTEPS={steps}L", "main.c", "-o", "main"]
        return {"inputs": ["main.c"], "build": build, "run": ["./main"]}

    return {
        "kernel": {name: kernel(items[is_gpu]) for name, items in KERNELS.items()},
        "program": {name: program(steps) for name, steps in PROGRAMS.items() if not is_gpu},
    }


def write_sources(folder: Path, percent: int, constant: int) -> None:
    values = {"rounds": ROUNDS * (100 + percent) // 100, "constant": constant}
    (folder / "iterate.cl").write_text(KERNEL.format(**values))
    (folder / "main.c").write_text(PROGRAM.format(**values))


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphrun", type=Path, help="the binary to measure")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--busy", type=int, default=0, help="how many processes compete")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--slowdown", type=int, default=15, help="in percent")
    parser.add_argument("--threshold", default="5")
    return parser.parse_args()


def count(bench: Bench, target: str, arguments: argparse.Namespace) -> list[str]:
    """Returns the cells of a target's row."""
    command = [str(bench.graphrun), "compare", "--against", "HEAD", target, "--json"]
    command += ["--device", arguments.device, "--threshold", arguments.threshold]
    environment = {**os.environ, "GRAPHRUN_CACHE": str(bench.folder / "store")}
    verdicts: Counter[tuple[int, str]] = Counter()
    longest = 0.0
    for number in range(arguments.rounds):
        for percent in 0, arguments.slowdown:
            write_sources(bench.folder, percent, CONSTANTS[number % len(CONSTANTS)])
            bench.run("make", target, "--device", arguments.device)
            with busy_processes(arguments.busy):
                start = time.perf_counter()
                done = subprocess.run(
                    command, cwd=bench.folder, env=environment, capture_output=True, check=False
                )
                longest = max(longest, time.perf_counter() - start)
            [row] = json.loads(done.stdout)["problems"]
            assert row["method"] == "paired", done.stdout
            verdicts[percent, row["verdict"]] += 1
    alarms, caught = (verdicts[percent, "slower"] for percent in (0, arguments.slowdown))
    unsure = verdicts[0, "unsure"] + verdicts[arguments.slowdown, "unsure"]
    figures = [f"{alarms} of {arguments.rounds}", f"{caught} of {arguments.rounds}", str(unsure)]
    return [target, f"{row['old']['time_ms']:.2f}", *figures, f"{longest:.1f}"]


def main() -> None:
    arguments = parse_arguments()
    print("| Target | ms | False alarms | Slowdowns caught | Unsure | Longest verdict, s |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="graphrun-gate-") as folder:
        bench = Bench(arguments.graphrun.resolve(), Path(folder), 0)
        targets = manifest(arguments.device == "gpu")
        bench.write_manifest(targets)
        write_sources(bench.folder, 0, 40)
        author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        for words in ["init"], ["add", "."], [*author, "commit", "--message=The base"]:
            subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
        bench.run("make", "--device", arguments.device)
        for target in [*targets["kernel"], *targets["program"]]:
            print(f"| {' | '.join(count(bench, target, arguments))} |", flush=True)


if __name__ == "__main__":
    main()

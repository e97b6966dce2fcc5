"""Measures graphrun and other tools on the same work, and prints a Markdown table."""

import argparse
import dataclasses
import json
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import audit
import baselines
import edits
import kernels_cpu
import kernels_gpu
import programs
import scheduler
import shipping
import spaces
import sweeps
import timing
import tracing
import triton_tuning
from harness import Bench, Failed, Missing, Result, Row

GROUPS: dict[str, list[Row]] = {
    "gpu": kernels_gpu.ROWS,
    "cpu": kernels_cpu.ROWS,
    "sweeps": sweeps.ROWS,
    "timing": timing.ROWS,
    "triton": triton_tuning.ROWS,
    "edits": edits.ROWS,
    "audit": audit.ROWS,
    "baselines": baselines.ROWS,
    "programs": programs.ROWS,
    "shipping": shipping.ROWS,
    "spaces": spaces.ROWS,
    "scheduler": scheduler.ROWS,
    "tracing": tracing.ROWS,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="run only the rows whose name contains TEXT"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results to FILE")
    parser.add_argument("--graphrun", type=Path, required=True, help="the binary to measure")
    parser.add_argument(
        "--tuner-seconds",
        type=float,
        default=1200,
        metavar="N",
        help="how long CLBlast's tuner may search (default: %(default)s)",
    )
    arguments = parser.parse_args()
    for group in set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {group}; there are {', '.join(GROUPS)}")
    rows = (row for group in arguments.groups or GROUPS for row in GROUPS[group])
    arguments.rows = [row for row in rows if arguments.only.lower() in row.work.lower()]
    if not arguments.rows:
        parser.error(f"no row's name contains {arguments.only!r}")
    return arguments


def hardware(bench: Bench) -> Iterator[str]:
    yield f"Host: {platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    for device in bench.run("devices")["devices"]:
        yield "Device: {name} ({type}, {compute_units} units), driver {driver}".format(**device)


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def show_result(work: str, result: Result) -> None:
    ours = f"{figure(result.ours)} {result.unit}"
    if result.theirs is None:
        show(work, ours, result.peer, "", "")
    else:
        theirs = f"{figure(result.theirs)} {result.unit}"
        show(work, ours, result.peer, theirs, f"{result.ours / result.theirs:.2f}")


def main() -> int:
    """Returns 1 if an answer was wrong or a command failed, but never because of a slow result."""
    arguments = parse_arguments()
    graphrun = arguments.graphrun.resolve()
    machine = list(hardware(Bench(graphrun, Path.cwd(), 0)))
    print("\n".join(machine), end="\n\n")
    show("Work", "graphrun", "Peer", "Peer's figure", "Ratio")
    show(*["---"] * 5)
    records, failures = [], []
    for row in arguments.rows:
        with tempfile.TemporaryDirectory(prefix="graphrun-bench-") as folder:
            try:
                for result in row.measure(Bench(graphrun, Path(folder), arguments.tuner_seconds)):
                    show_result(row.work, result)
                    records.append({"work": row.work, **dataclasses.asdict(result)})
            except Missing as what:
                show(row.work, "", f"missing: {what}", "", "")
            except Failed as error:
                show(row.work, "**failed**", "", "", "")
                failures.append(f"{row.work}: {error}")
    if arguments.json:
        arguments.json.write_text(json.dumps({"machine": machine, "results": records}, indent=2))
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

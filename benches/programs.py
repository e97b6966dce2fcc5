"""Compares the time that graphrun reports for a CK program with that of a run by hand."""

import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Iterator

from harness import CHECKOUT, Bench, Result, Row

RUNS = 21


def opencl_program(bench: Bench) -> Iterator[Result]:
    """The example is made without its Python hook, which does not affect its time."""
    repository = shutil.copytree(CHECKOUT / "examples" / "ck", bench.folder / "ck")
    program = repository / "program" / "smooth"
    meta = json.loads((program / ".cm" / "meta.json").read_text())
    run_time = meta["run_cmds"]["default"]["run_time"]
    del run_time["post_process_via_ck"]
    run_time["run_correctness_output_files"] = [run_time["run_cmd_out1"]]
    (program / ".cm" / "meta.json").write_text(json.dumps(meta))
    bench.run("make", "--quiet", str(program))
    results = bench.folder / "results" / "smooth"
    ours = json.loads((results / "results.json").read_text())

    variables = {name: str(value) for name, value in ours["variables"].items()}
    caches = {name: str(bench.folder / name) for name in ("POCL_CACHE_DIR", "CUDA_CACHE_PATH")}
    dataset = repository / "dataset" / "signal-steps" / "steps.txt"
    times = []
    for _ in range(1 + RUNS):
        subprocess.run(
            [results / "a.out", program / "smooth.cl", dataset],
            cwd=bench.folder,
            env={**os.environ, **variables, **caches},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        timers = json.loads((bench.folder / run_time["fine_grain_timer_file"]).read_text())
        times.append(1e3 * timers["execution_time"] / int(variables["CT_REPEAT_MAIN"]))
    by_hand = statistics.median(times[1:])
    yield Result("the binary, with a warm cache", ours["best"][0]["time_ms"], by_hand, "ms")


ROWS = [Row("The time of a CK program in OpenCL", opencl_program)]

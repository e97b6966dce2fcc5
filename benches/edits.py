"""Compares a run after an edit to the library's GEMM with the first run."""

import time
from collections.abc import Iterator

from harness import Bench, Failed, Result, Row

# NVIDIA's compiler writes invalid PTX for `void added(void) {}`, so this kernel does some work.
NEW_KERNEL = "kernel void added(global int *x) { *x = 1; }"


def timed_make(bench: Bench, *flags: str) -> tuple[float, int]:
    """Returns the seconds that the whole process took, and the builds that it ran."""
    start = time.perf_counter()
    nodes = bench.run("make", "--quiet", "results/gemm", *flags)["nodes"]
    return time.perf_counter() - start, int(nodes["build"]["ran"])


def edits(bench: Bench) -> Iterator[Result]:
    bench.copy_library()
    first, _ = timed_make(bench)
    source = bench.folder / "kernels" / "cl" / "gemm.cl"
    for edit, line, flags, builds in [
        ("a comment", "// A comment.", [], False),
        ("new code, with --quick", NEW_KERNEL, ["--quick"], True),
    ]:
        source.write_text(f"{source.read_text()}{line}\n")
        seconds, built = timed_make(bench, *flags)
        if bool(built) != builds:
            raise Failed(f"{built} builds ran after {edit}")
        yield Result(f"the first run, beside {edit}", seconds, first, "s", lower_is_better=True)


ROWS = [Row("`results/gemm` after an edit", edits)]

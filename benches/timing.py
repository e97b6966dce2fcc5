"""Compares graphrun's cold time of a kernel with that of a CUDA graph over rotating buffers."""

import json
import statistics
from collections.abc import Iterator
from functools import partial

from harness import Bench, Result, Row, peer_module

SOURCE = """
extern "C" __global__ void scale(const float4 *x, float4 *y) {
    const size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = make_float4(2 * x[i].x, 2 * x[i].y, 2 * x[i].z, 2 * x[i].w);
}
"""
BLOCK = 256
# The buffers of the graph add up to this much, which is many times any card's cache.
ROTATED_BYTES = 1 << 30


def cold_time(n: int, bench: Bench) -> Iterator[Result]:
    bench.device("gpu")
    cupy = peer_module("cupy", "cupy")
    (bench.folder / "scale.cu").write_text(SOURCE)
    target = {
        "source": "scale.cu",
        "global": [n // 4],
        "local": [BLOCK],
        "audit": False,
        "args": [
            {"name": "x", "type": "f32", "shape": [n], "fill": {"uniform": [0, 1]}},
            {"name": "y", "type": "f32", "shape": [n], "access": "scratch"},
        ],
    }
    bench.write_manifest({"kernel": {"scale": target}})
    bench.run("make", "--quiet", "--device", "gpu")
    (best,) = json.loads((bench.folder / "results/scale/results.json").read_text())["best"]

    kernel, stream = cupy.RawKernel(SOURCE, "scale"), cupy.cuda.Stream(non_blocking=True)
    copies = max(2, ROTATED_BYTES // (8 * n))
    x, y = cupy.random.random((2, copies, n), dtype="float32")
    kernel.compile()
    cupy.cuda.Device().synchronize()
    launches, times = max(copies, 20), []
    with stream:
        stream.begin_capture()
        for at in range(launches):
            kernel((n // 4 // BLOCK,), (BLOCK,), (x[at % copies], y[at % copies]))
        graph = stream.end_capture()
        for _ in range(7):
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            graph.launch(stream)
            start.record()
            graph.launch(stream)
            end.record()
            end.synchronize()
            times.append(cupy.cuda.get_elapsed_time(start, end) / launches)
    yield Result("a CUDA graph", 1e3 * best["time_ms"], 1e3 * statistics.median(times), "µs", True)


ROWS = [
    Row(f"Cold time of a kernel over {8 * n / 1e6:.1f} MB", partial(cold_time, n))
    for n in [1 << 16, 5 << 19, 1 << 25, 1 << 29]
]

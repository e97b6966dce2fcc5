"""Compares the library's kernels on a GPU with cuBLAS, PyTorch, CLBlast and a plain copy."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import clblast
from harness import Bench, Failed, Missing, Result, Row, peer_module
from operations import check_close, tune, uniform

# These tolerances accept any order of summation, but reject TF32 and sums in f16.
TOLERANCES = {"float16": 1e-3, "float32": 2e-5, "float64": 1e-13}


def cuda(bench: Bench) -> Any:
    """Returns PyTorch, which must run on the GPU that graphrun will use."""
    name = bench.device("gpu")["name"]
    torch = peer_module("torch", "torch")
    if not torch.cuda.is_available() or torch.cuda.get_device_name() != name:
        raise Missing(f"PyTorch with CUDA on {name}")
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    return torch


def seconds(torch: Any, launch: Callable[[], object]) -> float:
    """Returns the median time between CUDA events around one launch, after a warm-up."""
    times = []
    for _ in range(35):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The GPU is kept busy while Python enqueues the launch, so that time is not counted.
        torch.cuda._sleep(1_000_000)
        start.record()
        launch()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)) / 1e3)
    return statistics.median(times[5:])


def gemm(size: int, dtype: str, order: str, bench: Bench) -> Iterator[Result]:
    """`order` has a letter for A and one for B: T if that matrix is stored transposed, else N."""
    torch = cuda(bench)
    inputs = {name: uniform(seed, (size, size), dtype) for seed, name in enumerate("ab")}
    flips = [letter == "T" for letter in order]
    ours = tune(bench, "gpu", "gemm", inputs, transpose_a=flips[0], transpose_b=flips[1])
    stored = (torch.from_numpy(array).cuda() for array in inputs.values())
    a, b = (matrix.T if flip else matrix for matrix, flip in zip(stored, flips, strict=True))
    d = a @ b
    theirs = seconds(torch, lambda: torch.matmul(a, b, out=d))
    want = (a.double() @ b.double()).cpu().numpy()
    check_close("graphrun", ours.output("d.npy"), want, TOLERANCES[dtype])
    check_close("cuBLAS", d.cpu().numpy(), want, TOLERANCES[dtype])
    work = 2e-12 * size**3
    yield Result("cuBLAS", work / ours.seconds, work / theirs, "TFLOP/s")


def gemm_beside_clblast(size: int, bench: Bench) -> Iterator[Result]:
    name = bench.device("gpu")["name"]
    inputs = {name: uniform(seed, (size, size), "float32") for seed, name in enumerate("ab")}
    gflops, tried = clblast.tune(name, size, bench.folder, bench.tuner_seconds)
    ours = 2e-12 * size**3 / tune(bench, "gpu", "gemm", inputs).seconds
    yield Result(f"CLBlast, the best of {tried} variants", ours, gflops / 1e3, "TFLOP/s")


def copy_seconds(torch: Any, source: Any) -> float:
    copy = torch.empty_like(source)
    time = seconds(torch, lambda: copy.copy_(source))
    if not torch.equal(copy, source):
        raise Failed("the copy differs")
    return time


def softmax(bench: Bench) -> Iterator[Result]:
    torch = cuda(bench)
    array = 8 * uniform(0, (16384, 4096), "float32")
    ours = tune(bench, "gpu", "softmax", {"x": array})
    x = torch.from_numpy(array).cuda()
    want = x.double().softmax(1).cpu().numpy()
    check_close("graphrun", ours.output("y.npy"), want, 1e-5)
    check_close("PyTorch", x.softmax(1).cpu().numpy(), want, 1e-5)
    moved = 2e-9 * array.nbytes
    rate = moved / ours.seconds
    yield Result("device copy", rate, moved / copy_seconds(torch, x), "GB/s")
    yield Result("PyTorch", rate, moved / seconds(torch, lambda: x.softmax(1)), "GB/s")


def dilate(bench: Bench) -> Iterator[Result]:
    torch, cv2 = cuda(bench), peer_module("cv2", "opencv-python-headless")
    image = np.random.default_rng(0).integers(256, size=(16384, 16384), dtype=np.uint8)
    ours = tune(bench, "gpu", "dilate", {"image": image}, shape="ellipse", size=5)
    got = cv2.imread(str(bench.folder / "results" / "ours" / "out.png"), cv2.IMREAD_UNCHANGED)
    want = cv2.dilate(image, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)))
    if not np.array_equal(got, want):
        raise Failed("graphrun's image differs from OpenCV's")
    moved, theirs = 2e-9 * image.nbytes, copy_seconds(torch, torch.from_numpy(image).cuda())
    yield Result("device copy", moved / ours.seconds, moved / theirs, "GB/s")


ROWS = [
    Row("GPU f32 GEMM, 1024", partial(gemm, 1024, "float32", "NN")),
    *(
        Row(f"GPU f32 GEMM, 4096 {order}", partial(gemm, 4096, "float32", order))
        for order in ("NN", "NT", "TN", "TT")
    ),
    Row("GPU f32 GEMM, 4095", partial(gemm, 4095, "float32", "NN")),
    Row("GPU f64 GEMM, 4096", partial(gemm, 4096, "float64", "NN")),
    Row("GPU f16 GEMM with f32 sums, 4096", partial(gemm, 4096, "float16", "NN")),
    Row("GPU softmax, 16384 by 4096 f32", softmax),
    Row("GPU dilate, 5 by 5 ellipse, 16384 by 16384", dilate),
    Row("GPU f32 GEMM, 1024, among OpenCL kernels", partial(gemm_beside_clblast, 1024)),
]

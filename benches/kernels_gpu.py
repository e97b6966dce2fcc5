"""Compares the library's kernels on a GPU with cuBLAS, PyTorch, CLBlast and a plain copy."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import clblast
import cublaslt
from harness import Bench, Failed, Missing, Result, Row, peer_module
from operations import check_close, tune, uniform

# These tolerances accept any order of summation, but reject TF32 and sums in f16.
TOLERANCES = {
    "float16": 1e-3,
    "bfloat16": 8e-3,
    "float32": 2e-5,
    "float64": 1e-13,
    "complex64": 2e-5,
    "int8": 0,
}
# The type, batch, M, N and K of products from language, speech and vision models.
MODEL_SHAPES = [
    ("float16", 1, 2048, 11008, 4096),
    ("float16", 1, 16, 11008, 4096),
    ("float16", 64, 1024, 1024, 64),
    ("float32", 1, 35, 8457, 2560),
    ("float32", 1, 8192, 1, 8192),
    ("bfloat16", 1, 4096, 14336, 4096),
    ("bfloat16", 1, 1, 14336, 4096),
    ("bfloat16", 1, 64, 4096, 14336),
    ("bfloat16", 1, 512, 6144, 4096),
    ("bfloat16", 32, 2048, 128, 2048),
    ("float16", 1, 1024, 50257, 768),
    ("float16", 1, 12608, 3072, 768),
    ("float16", 1, 1500, 1280, 5120),
    ("float16", 96, 512, 64, 512),
    ("float32", 1, 3136, 256, 64),
]
# Linear layers, whose weights B are stored transposed and are not in the cache.
LINEAR_LAYERS = [
    ("bfloat16", 1, 8, 14336, 4096),
    ("bfloat16", 1, 16, 4096, 4096),
    ("bfloat16", 1, 32, 5120, 17408),
    ("bfloat16", 1, 64, 12288, 4096),
    ("bfloat16", 1, 128, 7168, 7168),
    ("bfloat16", 1, 192, 4096, 11008),
    ("bfloat16", 1, 256, 6144, 4096),
    ("bfloat16", 1, 400, 4096, 4096),
    ("bfloat16", 1, 700, 9216, 3072),
    ("bfloat16", 1, 2048, 7168, 2048),
]


def cuda(bench: Bench) -> Any:
    """Returns PyTorch, which must run on the GPU that graphrun will use."""
    name = bench.device("gpu")["name"]
    torch = peer_module("torch", "torch")
    if not torch.cuda.is_available() or torch.cuda.get_device_name() != name:
        raise Missing(f"PyTorch with CUDA on {name}")
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    return torch


def seconds(torch: Any, launch: Callable[[], object], cold: bool = False) -> float:
    """Returns the median time between CUDA events around one launch, after a warm-up."""
    times = []
    # graphrun's `flush_cache` overwrites as many bytes.
    flusher = torch.empty(256 << 20 if cold else 0, dtype=torch.uint8, device="cuda")
    for _ in range(20):
        flusher.fill_(0x5A)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The GPU is kept busy while Python enqueues the launch, so that time is not counted.
        torch.cuda._sleep(1_000_000)
        start.record()
        launch()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)) / 1e3)
    return statistics.median(times[5:])


def factor(torch: Any, seed: int, shape: tuple[int, ...], dtype: str) -> Any:
    """Returns a random matrix on the GPU."""
    torch.manual_seed(seed)
    if dtype == "int8":
        return torch.randint(-128, 128, shape, dtype=torch.int8, device="cuda")
    return 2 * torch.rand(shape, dtype=getattr(torch, dtype), device="cuda") - 1


def on_host(torch: Any, tensor: Any) -> Any:
    """NumPy has no bfloat16, so graphrun's files hold such numbers as float32."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).cpu().numpy()


def vendors_product(
    torch: Any, a: Any, b: Any, cold: bool
) -> tuple[str, Callable[[], object], Any]:
    """Returns the name of NVIDIA's library for this product, its launch, and what that writes."""
    if a.dtype != torch.int8:
        d = a @ b
        return "cuBLAS", lambda: torch.matmul(a, b, out=d), d
    # PyTorch's own product of integers does not choose the fastest algorithm.
    d = torch.empty((len(a), b.shape[1]), dtype=torch.int32, device="cuda")
    launches = cublaslt.launches(torch, a, b.mT, d)
    fastest = min(launches, key=lambda launch: seconds(torch, launch, cold))
    d.zero_()
    return f"cuBLASLt, the best of {len(launches)} algorithms", fastest, d


def gemm(
    language: str, shape: tuple[str, int, int, int, int], order: str, cold: bool, bench: Bench
) -> Iterator[Result]:
    """`order` has a letter for A and one for B: T if that matrix is stored transposed, else N."""
    torch = cuda(bench)
    dtype, batch, m, n, k = shape
    flips = [letter == "T" for letter in order]
    batches = (batch,) if batch > 1 else ()
    stored = [
        factor(torch, seed, batches + (sizes[::-1] if flips[seed] else sizes), dtype)
        for seed, sizes in enumerate([(m, k), (k, n)])
    ]
    inputs = {name: on_host(torch, matrix) for name, matrix in zip("ab", stored, strict=True)}
    variables: dict[str, Any] = {"transpose_a": flips[0], "transpose_b": flips[1]}
    if dtype == "bfloat16":
        variables["type"] = "bf16"
    start = time.perf_counter()
    ours = tune(bench, "gpu", "gemm", inputs, language, cold=cold, **variables)
    tuning = time.perf_counter() - start
    # A long race heats the card and lowers its clock, so both sides get a short burst after a rest.
    time.sleep(1)
    ours = ours.again()
    a, b = (matrix.mT if flip else matrix for matrix, flip in zip(stored, flips, strict=True))
    peer, launch, d = vendors_product(torch, a, b, cold)
    time.sleep(1)
    theirs = seconds(torch, launch, cold)
    wide = torch.complex128 if a.is_complex() else torch.float64
    want = (a.to(wide) @ b.to(wide)).cpu().numpy()
    check_close("graphrun", ours.output("d.npy"), want, TOLERANCES[dtype])
    check_close(peer, on_host(torch, d), want, TOLERANCES[dtype])
    work = (8e-12 if a.is_complex() else 2e-12) * batch * m * n * k
    yield Result(peer, work / ours.seconds, work / theirs, "TFLOP/s")
    yield Result("(the time to tune)", tuning, None, "s", lower_is_better=True)
    if min(m, n, k) <= 64:
        # A copy of half as many bytes reads and writes as much as the product must.
        moved = a.nbytes + b.nbytes + d.nbytes
        copy = copy_seconds(torch, torch.zeros(moved // 8, device="cuda"), cold)
        yield Result("device copy", 1e-9 * moved / ours.seconds, 1e-9 * moved / copy, "GB/s")


def gemm_row(
    language: str, shape: tuple[str, int, int, int, int], order: str = "NN", cold: bool = False
) -> Row:
    dtype, batch, m, n, k = shape
    sizes = str(m) if m == n == k else f"{m} by {n} by {k}"
    batches = f"{batch} times " if batch > 1 else ""
    name = f"GPU {language} GEMM, {dtype}, {batches}{sizes} {order}{', cold' if cold else ''}"
    return Row(name, partial(gemm, language.lower(), shape, order, cold))


def square(dtype: str, size: int) -> tuple[str, int, int, int, int]:
    return (dtype, 1, size, size, size)


def gemm_beside_clblast(size: int, bench: Bench) -> Iterator[Result]:
    name = bench.device("gpu")["name"]
    inputs = {name: uniform(seed, (size, size), "float32") for seed, name in enumerate("ab")}
    gflops, tried = clblast.tune(name, size, bench.folder, bench.tuner_seconds)
    ours = 2e-12 * size**3 / tune(bench, "gpu", "gemm", inputs).seconds
    yield Result(f"CLBlast, the best of {tried} variants", ours, gflops / 1e3, "TFLOP/s")


def copy_seconds(torch: Any, source: Any, cold: bool = False) -> float:
    copy = torch.empty_like(source)
    taken = seconds(torch, lambda: copy.copy_(source), cold)
    if not torch.equal(copy, source):
        raise Failed("the copy differs")
    return taken


def softmax(language: str, rows: int, width: int, cold: bool, bench: Bench) -> Iterator[Result]:
    torch = cuda(bench)
    array = 8 * uniform(0, (rows, width), "float32")
    ours = tune(bench, "gpu", "softmax", {"x": array}, language, cold=cold).again()
    x = torch.from_numpy(array).cuda()
    want = x.double().softmax(1).cpu().numpy()
    check_close("graphrun", ours.output("y.npy"), want, 1e-5)
    check_close("PyTorch", x.softmax(1).cpu().numpy(), want, 1e-5)
    moved = 2e-9 * array.nbytes
    rate = moved / ours.seconds
    yield Result("device copy", rate, moved / copy_seconds(torch, x, cold), "GB/s")
    yield Result("PyTorch", rate, moved / seconds(torch, lambda: x.softmax(1), cold), "GB/s")


def softmax_row(language: str, rows: int, width: int, cold: bool = False) -> Row:
    name = f"GPU {language} softmax, {rows} by {width} f32{', cold' if cold else ''}"
    return Row(name, partial(softmax, language.lower(), rows, width, cold))


def dilate(size: int, width: int, cold: bool, bench: Bench) -> Iterator[Result]:
    torch, cv2 = cuda(bench), peer_module("cv2", "opencv-python-headless")
    image = np.random.default_rng(0).integers(256, size=(16384, width), dtype=np.uint8)
    inputs = {"image": image}
    ours = tune(bench, "gpu", "dilate", inputs, cold=cold, shape="ellipse", size=size).again()
    got = cv2.imread(str(bench.folder / "results" / "ours" / "out.png"), cv2.IMREAD_UNCHANGED)
    want = cv2.dilate(image, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size)))
    if not np.array_equal(got, want):
        raise Failed("graphrun's image differs from OpenCV's")
    moved, theirs = 2e-9 * image.nbytes, copy_seconds(torch, torch.from_numpy(image).cuda(), cold)
    yield Result("device copy", moved / ours.seconds, moved / theirs, "GB/s")


def dilate_row(size: int, width: int, cold: bool = False) -> Row:
    name = f"GPU dilate, {size} by {size} ellipse, {width} by 16384{', cold' if cold else ''}"
    return Row(name, partial(dilate, size, width, cold))


CUDA_PRODUCTS = [
    *((square(dtype, size), "NN") for dtype in ("float16", "bfloat16") for size in (4096, 8192)),
    (square("float64", 4096), "NN"),
    # cuBLASLt is fastest on integers if B is transposed.
    (square("int8", 4096), "NT"),
    *((shape, "NN") for shape in MODEL_SHAPES),
]
ROWS = [
    gemm_row("OpenCL", square("float32", 1024)),
    *(gemm_row("OpenCL", square("float32", 4096), order) for order in ("NN", "NT", "TN", "TT")),
    gemm_row("OpenCL", square("float32", 4095)),
    *(gemm_row("OpenCL", square(dtype, 4096)) for dtype in ("float64", "float16", "complex64")),
    gemm_row("OpenCL", square("bfloat16", 4096)),
    *(gemm_row("OpenCL", shape) for shape in MODEL_SHAPES if min(shape[2:]) <= 64),
    *(gemm_row("CUDA", *product, cold) for cold in (False, True) for product in CUDA_PRODUCTS),
    *(gemm_row("CUDA", shape, "NT", cold=True) for shape in LINEAR_LAYERS),
    softmax_row("OpenCL", 16384, 4096),
    softmax_row("OpenCL", 8, 128256),
    softmax_row("CUDA", 8, 128256),
    *(
        softmax_row("CUDA", *sizes, cold=True)
        for sizes in [(8, 128256), (512, 128256), (16384, 4096)]
    ),
    dilate_row(5, 16384),
    *(dilate_row(size, 16384, cold=True) for size in (3, 5, 7, 9, 15)),
    *(dilate_row(5, width, cold=True) for width in (16376, 16383)),
    Row("GPU f32 GEMM, 1024, among OpenCL kernels", partial(gemm_beside_clblast, 1024)),
]

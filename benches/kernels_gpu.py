"""Compares the library's kernels on a GPU with cuBLAS, PyTorch, CLBlast and a plain copy."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import clblast
import cublaslt
from harness import Bench, Failed, Missing, Result, Row, peer_module
from operations import check_close, tune, uniform
from stopwatch import Launch, Stopwatch

# These tolerances accept any order of summation, but reject TF32 and sums in f16.
TOLERANCES = {
    "float16": 1e-3,
    "bfloat16": 8e-3,
    "float32": 2e-5,
    "float64": 1e-13,
    "complex64": 2e-5,
    "int8": 0,
    "float8_e4m3fn": 8e-3,
}
FAST_SUMS_TOLERANCE = 2e-2
# graphrun's names for the types that NumPy lacks. Its files hold such numbers as float32.
EXOTIC = {"bfloat16": "bf16", "float8_e4m3fn": "f8e4m3"}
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
# Linear layers, whose weights B are stored transposed.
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
EIGHT_BIT_SIZES = [(4096, 4096, 4096), (512, 6144, 4096), (32, 8192, 8192)]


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


@dataclass(frozen=True)
class Product:
    dtype: str
    batch: int
    m: int
    n: int
    k: int
    # A letter for A and one for B: T if that matrix is stored transposed, else N.
    order: str = "NN"
    # For floats of 8 bits, whether the scale factors are a `tensor`'s or a `vector`.
    scaling: str = "none"
    fast_sums: bool = False

    def __str__(self) -> str:
        m, n, k = self.m, self.n, self.k
        sizes = str(m) if m == n == k else f"{m} by {n} by {k}"
        batches = f"{self.batch} times " if self.batch > 1 else ""
        scaling = f", {self.scaling} scales" if self.scaling != "none" else ""
        sums = ", fast sums" if self.fast_sums else ""
        return f"{self.dtype}, {batches}{sizes} {self.order}{scaling}{sums}"


def factor(torch: Any, seed: int, shape: tuple[int, ...], dtype: str) -> Any:
    """Returns a random matrix on the GPU."""
    torch.manual_seed(seed)
    if dtype == "int8":
        return torch.randint(-128, 128, shape, dtype=torch.int8, device="cuda")
    kind = getattr(torch, dtype)
    drawn = torch.rand(shape, dtype=torch.float32 if kind.itemsize == 1 else kind, device="cuda")
    return (2 * drawn - 1).to(kind)


def scale_factors(torch: Any, product: Product) -> list[Any]:
    shapes = {"none": [], "tensor": [(1, 1)] * 2, "vector": [(product.m, 1), (1, product.n)]}
    return [0.5 + torch.rand(shape, device="cuda") for shape in shapes[product.scaling]]


def on_host(tensor: Any) -> Any:
    is_exotic = str(tensor.dtype).removeprefix("torch.") in EXOTIC
    return (tensor.float() if is_exotic else tensor).cpu().numpy()


def vendors_product(watch: Stopwatch, tensors: list[Any], fast_sums: bool) -> tuple[str, Launch]:
    """Returns NVIDIA's library for this product, and its launch on `d`, `a`, `b` and the scales."""
    torch = watch.torch
    if tensors[1].itemsize > 1:
        return "cuBLAS", lambda d, a, b: torch.matmul(a, b, out=d)
    # PyTorch's own products of 8-bit numbers do not choose the fastest algorithm.
    launches = cublaslt.launches(torch, tensors, fast_sums)
    fastest = min(launches, key=lambda launch: watch.seconds(launch, tensors))
    return f"cuBLASLt, the best of {len(launches)} algorithms", fastest


def gemm(language: str, product: Product, cold: bool, bench: Bench) -> Iterator[Result]:
    torch = cuda(bench)
    dtype, m, n, k = product.dtype, product.m, product.n, product.k
    flips = [letter == "T" for letter in product.order]
    batches = (product.batch,) if product.batch > 1 else ()
    stored = [
        factor(torch, seed, batches + (sizes[::-1] if flips[seed] else sizes), dtype)
        for seed, sizes in enumerate([(m, k), (k, n)])
    ]
    scales = scale_factors(torch, product)
    arrays = zip(["a", "b", "scale_a", "scale_b"], stored + scales, strict=False)
    inputs = {name: on_host(array) for name, array in arrays}
    variables: dict[str, Any] = {"transpose_a": flips[0], "transpose_b": flips[1]}
    if dtype in EXOTIC:
        variables |= {"type": EXOTIC[dtype], "fast_sums": product.fast_sums}
    start = time.perf_counter()
    ours = tune(bench, "gpu", "gemm", inputs, language, cold=cold, **variables)
    tuning = time.perf_counter() - start
    # A long race heats the card and lowers its clock, so both sides get a short burst after a rest.
    time.sleep(1)
    ours = ours.again()

    a, b = (matrix.mT if flip else matrix for matrix, flip in zip(stored, flips, strict=True))
    output = {"int8": "int32", "float8_e4m3fn": "bfloat16"}.get(dtype, dtype)
    d = torch.empty((*batches, m, n), dtype=getattr(torch, output), device="cuda")
    watch, tensors = Stopwatch(torch, language, cold), [d, a, b, *scales]
    peer, launch = vendors_product(watch, tensors, product.fast_sums)
    d.zero_()
    time.sleep(1)
    theirs = watch.seconds(launch, tensors)
    moved = a.nbytes + b.nbytes + d.nbytes
    # A copy of half as many bytes reads and writes as much as the product must.
    copy = watch.copy_seconds(moved // 2) if min(m, n, k) <= 64 else None

    wide = torch.complex128 if a.is_complex() else torch.float64
    want = math.prod(scales, start=a.to(wide) @ b.to(wide)).cpu().numpy()
    tolerance = FAST_SUMS_TOLERANCE if product.fast_sums else TOLERANCES[dtype]
    check_close(peer, on_host(d), want, tolerance)
    check_close("graphrun", ours.output("d.npy"), want, tolerance)
    work = (8e-12 if a.is_complex() else 2e-12) * product.batch * m * n * k
    yield Result(peer, work / ours.seconds, work / theirs, "TFLOP/s")
    yield Result("(the time to tune)", tuning, None, "s", lower_is_better=True)
    if copy:
        yield Result("device copy", 1e-9 * moved / ours.seconds, 1e-9 * moved / copy, "GB/s")


def gemm_row(language: str, product: Product, cold: bool = False) -> Row:
    name = f"GPU {language} GEMM, {product}{', cold' if cold else ''}"
    return Row(name, partial(gemm, language.lower(), product, cold))


def square(dtype: str, size: int, order: str = "NN") -> Product:
    return Product(dtype, 1, size, size, size, order)


def gemm_beside_clblast(size: int, bench: Bench) -> Iterator[Result]:
    name = bench.device("gpu")["name"]
    inputs = {name: uniform(seed, (size, size), "float32") for seed, name in enumerate("ab")}
    gflops, tried = clblast.tune(name, size, bench.folder, bench.tuner_seconds)
    ours = 2e-12 * size**3 / tune(bench, "gpu", "gemm", inputs).seconds
    yield Result(f"CLBlast, the best of {tried} variants", ours, gflops / 1e3, "TFLOP/s")


def softmax(language: str, rows: int, width: int, bench: Bench) -> Iterator[Result]:
    torch = cuda(bench)
    array = 8 * uniform(0, (rows, width), "float32")
    ours = tune(bench, "gpu", "softmax", {"x": array}, language, cold=True).again()
    watch, x = Stopwatch(torch, language, cold=True), torch.from_numpy(array).cuda()
    y = torch.zeros_like(x)
    theirs = watch.seconds(lambda y, x: torch.softmax(x, 1, out=y), [y, x])
    copy = watch.copy_seconds(x.nbytes)
    want = x.double().softmax(1).cpu().numpy()
    check_close("PyTorch", on_host(y), want, 1e-5)
    check_close("graphrun", ours.output("y.npy"), want, 1e-5)
    moved = 2e-9 * array.nbytes
    yield Result("device copy", moved / ours.seconds, moved / copy, "GB/s")
    yield Result("PyTorch", moved / ours.seconds, moved / theirs, "GB/s")


def softmax_row(language: str, rows: int, width: int) -> Row:
    name = f"GPU {language} softmax, {rows} by {width} f32, cold"
    return Row(name, partial(softmax, language.lower(), rows, width))


def dilate(size: int, width: int, bench: Bench) -> Iterator[Result]:
    torch, cv2 = cuda(bench), peer_module("cv2", "opencv-python-headless")
    image = np.random.default_rng(0).integers(256, size=(16384, width), dtype=np.uint8)
    inputs = {"image": image}
    ours = tune(bench, "gpu", "dilate", inputs, cold=True, shape="ellipse", size=size).again()
    copy = Stopwatch(torch, "opencl", cold=True).copy_seconds(image.nbytes)
    got = cv2.imread(str(bench.folder / "results" / "ours" / "out.png"), cv2.IMREAD_UNCHANGED)
    want = cv2.dilate(image, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size)))
    if not np.array_equal(got, want):
        raise Failed("graphrun's image differs from OpenCV's")
    moved = 2e-9 * image.nbytes
    yield Result("device copy", moved / ours.seconds, moved / copy, "GB/s")


def dilate_row(size: int, width: int) -> Row:
    name = f"GPU dilate, {size} by {size} ellipse, {width} by 16384, cold"
    return Row(name, partial(dilate, size, width))


CUDA_PRODUCTS = [
    *(square(dtype, size) for dtype in ("float16", "bfloat16") for size in (4096, 8192)),
    square("float64", 4096),
    *(Product(*shape) for shape in MODEL_SHAPES),
    *(Product(*shape, "NT") for shape in LINEAR_LAYERS),
    # cuBLASLt is fast on numbers of 8 bits only if B is transposed.
    *(Product("int8", 1, *sizes, "NT") for sizes in EIGHT_BIT_SIZES),
    *(Product("float8_e4m3fn", 1, *sizes, "NT", "tensor") for sizes in EIGHT_BIT_SIZES),
    Product("float8_e4m3fn", 1, 4096, 4096, 4096, "NT", "vector"),
    Product("float8_e4m3fn", 1, 4096, 4096, 4096, "NT", "tensor", fast_sums=True),
]
ROWS = [
    gemm_row("OpenCL", square("float32", 1024)),
    *(gemm_row("OpenCL", square("float32", 4096, order)) for order in ("NN", "NT", "TN", "TT")),
    gemm_row("OpenCL", square("float32", 4095)),
    *(gemm_row("OpenCL", square(dtype, 4096)) for dtype in ("float64", "float16", "complex64")),
    gemm_row("OpenCL", square("bfloat16", 4096)),
    *(gemm_row("OpenCL", Product(*shape)) for shape in MODEL_SHAPES if min(shape[2:]) <= 64),
    *(gemm_row("CUDA", product, cold=True) for product in CUDA_PRODUCTS),
    *(softmax_row("OpenCL", *sizes) for sizes in [(8, 128256), (16384, 4096)]),
    *(softmax_row("CUDA", *sizes) for sizes in [(8, 128256), (512, 128256), (16384, 4096)]),
    *(dilate_row(size, 16384) for size in (3, 5, 7, 9, 15)),
    *(dilate_row(5, width) for width in (16376, 16383)),
    Row("GPU f32 GEMM, 1024, among OpenCL kernels", partial(gemm_beside_clblast, 1024)),
]

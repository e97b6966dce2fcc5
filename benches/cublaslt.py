"""Multiplies matrices of 8-bit numbers with each algorithm that cuBLASLt proposes for them."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_int8, c_int64, c_size_t, c_uint64, c_void_p
from functools import partial
from typing import Any

from harness import Failed
from stopwatch import Launch

# The numbers of cuBLASLt's types and settings.
TYPES = {"float32": 0, "int8": 3, "int32": 10, "bfloat16": 14, "float8_e4m3fn": 28}
COMPUTE_F32, COMPUTE_INT32 = 68, 72
TRANSPOSE_A, FAST_SUMS, SCALES, SCALE_MODES = 3, 25, (17, 18), (31, 32)
TRANSPOSED, VECTOR_MODE, MOST_WORKSPACE = 1, 3, 1
MOST_ALGORITHMS = 64
WORKSPACE_BYTES = 128 << 20


class Proposal(ctypes.Structure):
    """cublasLtMatmulHeuristicResult_t."""

    _fields_ = (("algorithm", c_uint64 * 8), ("rest", c_uint64 * 4))


def launches(torch: Any, tensors: Sequence[Any], fast_sums: bool) -> list[Launch]:
    """Returns a launch of `d = a @ b` for each algorithm.

    The tensors are `d`, `a`, `b`, and for floats the scale factors of `a` and of `b`. `b` is stored
    transposed.
    """
    library = ctypes.CDLL(f"libcublasLt.so.{torch.version.cuda.split('.')[0]}")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, f"cublasLt{name}")(*arguments):
            raise Failed(f"cublasLt{name} returned {status}")

    def create(name: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        call(f"{name}Create", byref(handle), *arguments)
        return handle

    def layout(matrix: Any) -> c_void_p:
        (lines, length), kind = matrix.shape, TYPES[str(matrix.dtype).removeprefix("torch.")]
        return create("MatrixLayout", kind, c_uint64(length), c_uint64(lines), c_int64(length))

    def describe(setting: int, value: Any) -> None:
        size = c_size_t(ctypes.sizeof(value))
        call("MatmulDescSetAttribute", product, setting, byref(value), size)

    def set_scales(scales: Sequence[Any]) -> None:
        for place, mode, factors in zip(SCALES, SCALE_MODES, reversed(scales), strict=False):
            describe(place, c_void_p(factors.data_ptr()))
            describe(mode, c_int(VECTOR_MODE if factors.numel() > 1 else 0))

    d, a, b, *scales = tensors
    is_float = d.is_floating_point()
    sums = (COMPUTE_F32, TYPES["float32"]) if is_float else (COMPUTE_INT32, TYPES["int32"])
    one, zero = (c_float(1), c_float(0)) if is_float else (c_int(1), c_int(0))
    # cuBLASLt is column-major, so the factors change places.
    handle, product = create(""), create("MatmulDesc", *sums)
    describe(TRANSPOSE_A, c_int(TRANSPOSED))
    describe(FAST_SUMS, c_int8(fast_sums))
    set_scales(scales)
    layouts = [layout(matrix) for matrix in (b.mT, a, d, d)]
    wishes, size = create("MatmulPreference"), c_size_t(WORKSPACE_BYTES)
    call("MatmulPreferenceSetAttribute", wishes, MOST_WORKSPACE, byref(size), c_size_t(8))
    proposals, count = (Proposal * MOST_ALGORITHMS)(), c_int()
    answer = (MOST_ALGORITHMS, proposals, byref(count))
    call("MatmulAlgoGetHeuristic", handle, product, *layouts, wishes, *answer)
    workspace = torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")

    def launch(proposal: Proposal, d: Any, a: Any, b: Any, *scales: Any) -> None:
        set_scales(scales)
        first, second, result, scratch = (
            c_void_p(each.data_ptr()) for each in (b, a, d, workspace)
        )
        factors = (byref(one), first, layouts[0], second, layouts[1])
        results = (byref(zero), result, layouts[2], result, layouts[3])
        means = (byref(proposal), scratch, size, c_void_p(torch.cuda.current_stream().cuda_stream))
        call("Matmul", handle, product, *factors, *results, *means)

    return [partial(launch, proposal) for proposal in proposals[: count.value]]

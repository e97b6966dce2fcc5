"""Multiplies matrices of int8 with each algorithm that cuBLASLt proposes for them."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import partial
from typing import Any

from harness import Failed

# The numbers of cuBLASLt's types and settings.
INT8, INT32, COMPUTE_INT32 = 3, 10, 72
TRANSPOSE_A, TRANSPOSED, MOST_WORKSPACE = 3, 1, 1
MOST_ALGORITHMS = 64
WORKSPACE_BYTES = 128 << 20


class Proposal(ctypes.Structure):
    """cublasLtMatmulHeuristicResult_t."""

    _fields_ = (("algorithm", c_uint64 * 8), ("rest", c_uint64 * 4))


def launches(torch: Any, a: Any, b_transposed: Any, d: Any) -> list[Callable[[], object]]:
    """Returns a launch of `d = a @ b` for each algorithm. The matrices are dense and row-major."""
    library = ctypes.CDLL(f"libcublasLt.so.{torch.version.cuda.split('.')[0]}")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, f"cublasLt{name}")(*arguments):
            raise Failed(f"cublasLt{name} returned {status}")

    def create(name: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        call(f"{name}Create", byref(handle), *arguments)
        return handle

    def layout(kind: int, matrix: Any) -> c_void_p:
        lines, length = matrix.shape
        return create("MatrixLayout", kind, c_uint64(length), c_uint64(lines), c_int64(length))

    # cuBLASLt is column-major, so the factors change places.
    handle, product = create(""), create("MatmulDesc", COMPUTE_INT32, INT32)
    call("MatmulDescSetAttribute", product, TRANSPOSE_A, byref(c_int(TRANSPOSED)), c_size_t(4))
    layouts = [layout(INT8, b_transposed), layout(INT8, a), layout(INT32, d), layout(INT32, d)]
    wishes, size = create("MatmulPreference"), c_size_t(WORKSPACE_BYTES)
    call("MatmulPreferenceSetAttribute", wishes, MOST_WORKSPACE, byref(size), c_size_t(8))
    proposals, count = (Proposal * MOST_ALGORITHMS)(), c_int()
    answer = (MOST_ALGORITHMS, proposals, byref(count))
    call("MatmulAlgoGetHeuristic", handle, product, *layouts, wishes, *answer)
    workspace = torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")

    def launch(proposal: Proposal) -> None:
        first, second, result, scratch = (
            c_void_p(tensor.data_ptr()) for tensor in (b_transposed, a, d, workspace)
        )
        factors = (byref(c_int(1)), first, layouts[0], second, layouts[1])
        results = (byref(c_int(0)), result, layouts[2], result, layouts[3])
        call("Matmul", handle, product, *factors, *results, byref(proposal), scratch, size, None)

    return [partial(launch, proposal) for proposal in proposals[: count.value]]

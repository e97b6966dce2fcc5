"""A product of row-major matrices of any size, in 16-bit floats."""

# Triton reads the annotations, and takes none for a pointer.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import triton
import triton.language as tl


@triton.jit
def span(start, size: tl.constexpr):
    return start * size + tl.arange(0, size)


@triton.jit
def matmul(a, b, c, m, n, k, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = span(tl.program_id(0), BLOCK_M)[:, None]
    columns = span(tl.program_id(1), BLOCK_N)[None, :]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, k, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + columns, sums.to(tl.float16), (rows < m) & (columns < n))

"""The peer of a shipped RMSNorm."""

from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def kernel(x, weight, y, n, eps, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * n + columns, columns < n
    row = tl.load(x + places, inside, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / n + eps)
    tl.store(y + places, row * scale * tl.load(weight + columns, inside), inside)


def rmsnorm(x: Any, weight: Any, eps: float) -> Any:
    rows, n = x.shape
    y = torch.empty_like(x)
    kernel[(rows,)](x, weight, y, n, eps, BLOCK=1 << (n - 1).bit_length())
    return y

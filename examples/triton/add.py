"""Adds two vectors with Triton, and writes the sum and the kernel's time."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def add(x: tl.tensor, y: tl.tensor, z: tl.tensor, n: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(z + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


n, block, warps = map(int, sys.argv[1:])
torch.manual_seed(0)
x, y = torch.rand(2, n, device="cuda")
z = torch.zeros_like(x)
launch = add[(triton.cdiv(n, block),)]
time_ms = triton.testing.do_bench(
    lambda: launch(x, y, z, n, block, num_warps=warps), return_mode="median"
)
np.save("z.npy", z.cpu().numpy())
Path("times.json").write_text(json.dumps({"time_ms": time_ms}))

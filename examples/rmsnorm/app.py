"""Calls the kernel on PyTorch's tensors. Run it with: python3 app.py"""

from pathlib import Path

import torch

import graphrun

graphrun.make(Path(__file__).parent)
rmsnorm = graphrun.load(Path(__file__).parent / "results/rmsnorm")


def block(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x + rmsnorm(x, weight, eps=1e-5)


compiled = torch.compile(block, fullgraph=True)
for rows, n in [(333, 5120), (7, 1001)]:
    x = torch.randn(rows, n, dtype=torch.bfloat16, device="cuda")
    weight = torch.randn(n, dtype=torch.bfloat16, device="cuda")
    wanted = torch.nn.functional.rms_norm(x.float(), [n], weight.float(), 1e-5).bfloat16()
    torch.testing.assert_close(rmsnorm(x, weight, eps=1e-5), wanted)
    torch.testing.assert_close(compiled(x, weight), block(x, weight))
    print(f"{rows} by {n}: right, with {rmsnorm.choice(x, weight)}")

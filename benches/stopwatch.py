"""Times a peer's work on an NVIDIA GPU in the way that graphrun times a kernel."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from harness import Failed

# These are the limits of graphrun's batches.
BATCH_SECONDS, MOST_RUNS = 0.4e-3, 64
WARM_UPS, SAMPLES = 5, 15

# A launch takes the tensors that it reads and writes.
Launch = Callable[..., object]


@dataclass(frozen=True)
class Stopwatch:
    torch: Any
    # The language of graphrun's kernel. Only CUDA's launches are timed in batches.
    language: str
    cold: bool

    def seconds(self, launch: Launch, tensors: Sequence[Any]) -> float:
        """Times a launch. A batch is a CUDA graph, whose cold runs have their own tensors."""
        single = self._median(lambda: launch(*tensors))
        if self.language != "cuda":
            return single
        runs = min(math.ceil(BATCH_SECONDS / single), MOST_RUNS)
        copies = [[each.clone() if self.cold else each for each in tensors] for _ in range(runs)]
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            for copy in copies:
                launch(*copy)
        return self._median(graph.replay) / runs

    def copy_seconds(self, size: int) -> float:
        """Times a copy of this many bytes, by the driver or by a kernel, whichever is faster."""
        torch, times = self.torch, []
        source = torch.rand(size // 4, device="cuda")
        for launch in (torch.Tensor.copy_, lambda to, of: torch.mul(of, 1, out=to)):
            copy = torch.zeros_like(source)
            times.append(self.seconds(launch, [copy, source]))
            if not torch.equal(copy, source):
                raise Failed("the copy differs")
        return min(times)

    def _median(self, enqueue: Callable[[], object]) -> float:
        torch, times = self.torch, []
        cache = torch.cuda.get_device_properties(0).L2_cache_size
        flushed = 2 * cache if self.language == "cuda" else 256 << 20
        flusher = torch.empty(flushed if self.cold else 0, dtype=torch.uint8, device="cuda")
        for _ in range(WARM_UPS + SAMPLES):
            flusher.fill_(0x5A)
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            # The GPU is kept busy while Python enqueues the launch, so that time is not counted.
            torch.cuda._sleep(1_000_000)
            start.record()
            enqueue()
            end.record()
            end.synchronize()
            times.append(float(start.elapsed_time(end)) / 1e3)
        return statistics.median(times[WARM_UPS:])

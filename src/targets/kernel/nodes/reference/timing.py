"""Times a baseline's function as graphrun times a finalist: alone, in batches if it is short, and by its median."""

import importlib
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

ROUNDS = (9, 60)
SECONDS = 2.0
WARM_SECONDS = 0.05
# The GPU waits for this many cycles while the host enqueues the work, so that is not timed.
PAUSE_CYCLES = 2_000_000
# A short function is called so often in one sample that the events around the calls hardly count.
BATCH_MS, MOST_CALLS, MOST_BYTES = 0.4, 32, 2 << 30
# Files hold these types as `f32`.
EXOTIC = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}


class Stopwatch:
    """Takes samples by the host's clock, or by CUDA's events if the arguments are on a GPU."""

    def __init__(self, timing: Mapping[str, Any]) -> None:
        self.timing = timing
        self.torch = cast(Any, timing["tensors"] and importlib.import_module("torch"))
        self.on_gpu = bool(self.torch and timing["gpu"])
        if self.on_gpu:
            cuda = self.torch.cuda
            names = [cuda.get_device_name(index) for index in range(cuda.device_count())]
            if not names:
                sys.exit(f"this PyTorch cannot use {timing['gpu']}; install one that can")
            cuda.set_device(names.index(timing["gpu"]) if timing["gpu"] in names else 0)
        self.filler = self.placed("", np.zeros(timing["flush_bytes"], np.uint8))

    def placed(self, name: str, value: Any) -> Any:
        """A copy of an argument, in the form that the function takes."""
        if not isinstance(value, np.ndarray):
            return value
        if not self.torch:
            return value.copy()
        kind = getattr(self.torch, EXOTIC.get(self.timing["types"].get(name), ""), None)
        return self.torch.from_numpy(value).to("cuda" if self.on_gpu else "cpu", kind, copy=True)

    def sample(self, call: Callable[[], object], calls: int) -> float:
        self.filler += 1
        if self.on_gpu:
            start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
            self.torch.cuda._sleep(PAUSE_CYCLES * (1 + calls // 8))
            start.record()
            call()
            end.record()
            end.synchronize()
            return float(start.elapsed_time(end)) / calls
        started = time.perf_counter()
        call()
        # A function that takes NumPy arrays may still leave work on a GPU.
        if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
            sys.modules["torch"].cuda.synchronize()
        return (time.perf_counter() - started) * 1e3

    def times(self, function: Callable[..., object], given: Mapping[str, Any]) -> list[float]:
        """An argument that the target writes starts afresh in each sample."""
        copies = [{name: self.placed(name, value) for name, value in given.items()}]

        def sample() -> float:
            for placed in copies:
                for name in given.keys() & self.timing["written"]:
                    placed[name] = self.placed(name, given[name])
            return self.sample(lambda: [function(**placed) for placed in copies], len(copies))

        def until(least: int, most: int, seconds: float) -> list[float]:
            end, times = time.perf_counter() + seconds, list[float]()
            while len(times) < least or (len(times) < most and time.perf_counter() < end):
                times.append(sample())
            return times

        warmup, repeats = self.timing["warmup"], self.timing["repeats"]
        until(warmup or 1, warmup or ROUNDS[1], WARM_SECONDS)
        if self.on_gpu:
            size = sum(getattr(value, "nbytes", 0) for value in given.values())
            calls = min(MOST_CALLS, int(BATCH_MS / sample()), MOST_BYTES // max(size, 1))
            own = given.keys() if self.timing["flush_bytes"] else ()
            for _ in range(calls):
                copies.append(copies[0] | {name: self.placed(name, given[name]) for name in own})
            sample()
        return until(repeats or ROUNDS[0], repeats or ROUNDS[1], SECONDS)

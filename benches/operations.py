"""Runs the library's operations as a user does, on random arrays that the peers get too."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import Bench, Failed

Array = NDArray[Any]


def uniform(seed: int, shape: tuple[int, ...], dtype: str) -> Array:
    """Returns random values from -1 to 1."""
    return (2 * np.random.default_rng(seed).random(shape) - 1).astype(dtype)


def check_close(who: str, got: Array, want: Array, tolerance: float) -> None:
    """Fails on a NaN, or on an error above `tolerance` times the largest element of `want`."""
    error = float(np.max(np.abs(got - want)) / np.max(np.abs(want)))
    if not error <= tolerance:
        raise Failed(f"{who} is off by {error:.1e} of the largest element")


@dataclass(frozen=True)
class Tuned:
    """An operation that has been tuned with its default budget, in `results/ours`."""

    bench: Bench
    device: str
    target: Mapping[str, Any]
    best: Any

    @property
    def seconds(self) -> float:
        """The winner's median time, from the start of its first launch to the end of its last."""
        return float(self.best["time_ms"]) / 1e3

    def output(self, name: str) -> Array:
        return np.asarray(np.load(self.bench.folder / "results" / "ours" / name))

    def again(self) -> "Tuned":
        """Times and validates the winner again, without the other variants."""
        params = {name: [value] for name, value in self.best["params"].items()}
        timing = {**self.target["timing"], "repeats": 15}
        target = {**self.target, "tune": {"params": params}, "timing": timing}
        return make(self.bench, self.device, target, "--remeasure")


def make(bench: Bench, device: str, target: Mapping[str, object], *flags: str) -> Tuned:
    bench.write_manifest({"kernel": {"ours": target}})
    bench.run("make", "--quiet", "--device", device, *flags)
    results = json.loads((bench.folder / "results" / "ours" / "results.json").read_text())
    for trial in results["trials"]:
        if trial["status"] not in ("ok", "skipped"):
            raise Failed(f"{trial['params']} is {trial['status']}: {trial.get('log')}")
    return Tuned(bench, device, target, results["best"][0])


def tune(
    bench: Bench,
    device: str,
    operation: str,
    inputs: Mapping[str, Array],
    language: str = "opencl",
    /,
    *,
    cold: bool = False,
    **variables: object,
) -> Tuned:
    """Tunes an operation. graphrun checks every element of every trial against a reference."""
    bench.device(device)
    for name, array in inputs.items():
        np.save(bench.folder / f"{name}.npy", array)
    files = {name: f"{name}.npy" for name in inputs}
    target = {"use": operation, "language": language, "inputs": files, "vars": variables}
    return make(bench, device, {**target, "timing": {"flush_cache": cold}})

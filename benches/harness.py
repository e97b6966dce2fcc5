"""What all benchmarks share: the binary under test, and the form of a result."""

import importlib
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

CHECKOUT = Path(__file__).resolve().parent.parent


class Missing(Exception):
    """This machine lacks a device, or a peer: a tool that graphrun is compared with."""


class Failed(Exception):
    """An answer was wrong, or a command failed."""


@dataclass(frozen=True)
class Result:
    """graphrun's figure for a piece of work, and a peer's figure if there is one."""

    peer: str
    ours: float
    theirs: float | None
    unit: str
    lower_is_better: bool = False


@dataclass(frozen=True)
class Bench:
    """The binary under test, and an empty folder that is removed after the benchmark."""

    graphrun: Path
    folder: Path
    # How long a peer's own tuner may search.
    tuner_seconds: float

    def run(self, *arguments: str) -> Any:
        """Runs graphrun in the folder, with a store of its own, and returns its JSON."""
        environment = {**os.environ, "GRAPHRUN_CACHE": str(self.folder / "store")}
        environment.pop("GRAPHRUN_SHARED_CACHE", None)
        command = [str(self.graphrun), *arguments, "--json"]
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise Failed(f"graphrun {' '.join(arguments)}: {done.stderr[-2000:]}")
        return json.loads(done.stdout)

    def device(self, kind: str) -> Any:
        """Returns the first device of the kind `gpu` or `cpu`, as `graphrun devices` lists it."""
        for device in self.run("devices")["devices"]:
            if device["type"] == kind:
                return device
        raise Missing(f"an OpenCL {kind.upper()}")

    def copy_library(self) -> None:
        """Copies the checkout's manifest and the kernels that it tunes."""
        shutil.copy(CHECKOUT / "graphrun.toml", self.folder)
        shutil.copytree(CHECKOUT / "kernels" / "cl", self.folder / "kernels" / "cl")

    def write_manifest(self, manifest: object) -> None:
        (self.folder / "graphrun.json").write_text(json.dumps(manifest))


@dataclass(frozen=True)
class Row:
    """One benchmark. `measure` may yield some results before it raises `Missing`."""

    work: str
    measure: Callable[[Bench], Iterator[Result]]


def peer_module(name: str, package: str) -> ModuleType:
    """Imports a peer's module late, so that only the benchmarks that use it need it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Missing(f"the Python package {package}") from error

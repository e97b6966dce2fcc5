"""What every group of rows shares: the binary under test, and the form of a result."""

import importlib
import json
import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any


class Missing(Exception):
    """A peer or a device that this machine lacks."""


class Failed(Exception):
    """A wrong answer, or a command that did not succeed."""


@dataclass(frozen=True)
class Result:
    """One figure of graphrun's beside a peer's. The goal bounds their ratio."""

    peer: str
    ours: float
    theirs: float
    unit: str
    goal: float
    lower_is_better: bool = False

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def met(self) -> bool:
        return self.ratio <= self.goal if self.lower_is_better else self.ratio >= self.goal


@dataclass(frozen=True)
class Bench:
    """The binary, and an empty folder that is removed after the row."""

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
        """The first `gpu` or `cpu`, as `graphrun devices` describes it."""
        for device in self.run("devices")["devices"]:
            if device["type"] == kind:
                return device
        raise Missing(f"an OpenCL {kind.upper()}")

    def write_manifest(self, manifest: object) -> None:
        (self.folder / "graphrun.json").write_text(json.dumps(manifest))


@dataclass(frozen=True)
class Row:
    """A piece of work. It may raise `Missing` after the results that it could get."""

    work: str
    measure: Callable[[Bench], Iterator[Result]]


def peer_module(name: str, package: str) -> ModuleType:
    """Imports a peer only when a row needs it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Missing(f"the Python package {package}") from error

"""What a shipped function needs of OpenCL or CUDA. Both are called through ctypes."""

import base64
import ctypes
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from ._errors import Error
from ._process import Json

Command = Callable[[list[int], int], None]
"""Enqueues one command, given each buffer's handle and a queue or stream."""


def library(what: str, *names: str) -> ctypes.CDLL:
    for name in names:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    raise Error(f"the kernels are in {what}, and this machine has no driver for it ({names[0]})")


class Driver(ABC):
    """One device, in the application's own context."""

    name: str
    version: str
    is_gpu: bool
    queue: int
    """The queue or stream for arrays that have none."""

    def __init__(self) -> None:
        # A command keeps its arguments in one place, so only one thread may enqueue at a time.
        self.lock = threading.RLock()
        self._programs: dict[tuple[Any, ...], int | None] = {}

    def program(self, tuned: Json, position: int) -> int | None:
        """A program's handle, or None if the device cannot build it."""
        shipped = tuned["programs"][position]
        source = tuned["sources"][shipped["source"]]
        key = (source, *shipped["binaries"], *shipped["options"], *shipped["defines"].items())
        if key not in self._programs:
            is_tuned = (tuned["name"], tuned["driver"]) == (self.name, self.version)
            defines = "".join(
                f"#define {name} {text}\n" for name, text in shipped["defines"].items()
            )
            binaries = [base64.b64decode(binary) for binary in shipped["binaries"]]
            text = defines.encode() + base64.b64decode(source)
            self._programs[key] = self.load(binaries, is_tuned, text, " ".join(shipped["options"]))
        return self._programs[key]

    @abstractmethod
    def load(
        self, binaries: list[bytes], is_tuned: bool, source: bytes, options: str
    ) -> int | None: ...

    @abstractmethod
    def prepare(self, command: Json, slots: Mapping[str, int]) -> Command:
        """`command` has its program's handle, and that program's name for the kernel or symbol."""

    @abstractmethod
    def run(self, commands: list[Command], buffers: list[int], queue: int) -> None: ...

    @abstractmethod
    def allocate(self, size: int) -> int: ...

    @abstractmethod
    def free(self, buffer: int) -> None: ...

    @abstractmethod
    def upload(self, buffer: int, array: NDArray[Any]) -> None: ...

    @abstractmethod
    def download(self, buffer: int, array: NDArray[Any]) -> None:
        """Waits for the commands on `queue`, and then copies."""

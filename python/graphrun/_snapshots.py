"""Keeps a copy of each large array in shared memory, from which the workers upload it.

Nothing tells whether an array was changed in place. So each call compares the array with its copy,
which is exact, and several times quicker than copying or hashing it.
"""

import mmap
import os
import tempfile
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A smaller array is simply written to a file.
LEAST_BYTES = 64 << 20
PIECE_BYTES = 4 << 20
# The copies that wait for a later call take at most this share of the machine's memory.
SHARE_OF_MEMORY = 1 / 4


class Snapshot:
    """Some bytes that never change, in a file that ends with this object."""

    def __init__(self, content: NDArray[np.uint8]) -> None:
        # The command fills this in when it first needs it.
        self.digest: str | None = None
        self._name = None
        if hasattr(os, "memfd_create"):
            self._file = os.memfd_create("graphrun-array")
            weakref.finalize(self, os.close, self._file)
        else:
            self._named = tempfile.NamedTemporaryFile(prefix="graphrun-array-")  # noqa: SIM115
            self._file, self._name = self._named.fileno(), self._named.name
        os.ftruncate(self._file, content.size)
        self.bytes = np.frombuffer(mmap.mmap(self._file, content.size), np.uint8)
        _for_pieces(np.copyto, self.bytes, content)

    @property
    def path(self) -> str:
        return self._name or f"/proc/{os.getpid()}/fd/{self._file}"

    def equals(self, content: NDArray[np.uint8]) -> bool:
        return all(_for_pieces(_are_equal, self.bytes, content))


# The one that was used longest ago comes first.
_kept: dict[tuple[int, int, int], Snapshot] = {}


def take(elements: NDArray[Any], given: Any) -> Snapshot:
    """A copy of some contiguous elements of the caller's array `given`, kept while that lives."""
    content, owner = elements.view(np.uint8), given
    while isinstance(getattr(owner, "base", None), np.ndarray):
        owner = owner.base
    key = (id(owner), given.ctypes.data if isinstance(given, np.ndarray) else 0, content.size)
    snapshot = _kept.pop(key, None)
    if snapshot is None:
        weakref.finalize(owner, _kept.pop, key, None)
    if snapshot is None or not snapshot.equals(content):
        del snapshot
        room = SHARE_OF_MEMORY * os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE - content.size
        for newer in reversed(list(_kept)):
            if (room := room - newer[2]) < 0:
                _kept.pop(newer, None)
        snapshot = Snapshot(content)
    _kept[key] = snapshot
    return snapshot


def _are_equal(ours: NDArray[np.uint8], theirs: NDArray[np.uint8]) -> bool:
    word = np.uint8 if ours.size % 8 else np.uint64
    return np.array_equal(ours.view(word), theirs.view(word))


def _for_pieces(
    work: Callable[[Any, Any], Any], ours: NDArray[np.uint8], theirs: NDArray[np.uint8]
) -> list[Any]:
    """NumPy lets other threads run meanwhile, so the pieces are done side by side."""
    pieces = [slice(start, start + PIECE_BYTES) for start in range(0, ours.size, PIECE_BYTES)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as threads:
        return list(threads.map(lambda piece: work(ours[piece], theirs[piece]), pieces))

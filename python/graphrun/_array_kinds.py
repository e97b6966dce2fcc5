"""The kinds of array that a shipped function takes. No library is imported before its array is seen."""

import functools
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from . import _opencl
from ._arrays import BITS
from ._cuda import Cuda
from ._driver import Command, Driver
from ._errors import Error
from ._process import Json

_cuda = functools.cache(Cuda)
_open_cl = functools.cache(_opencl.OpenCl)
# The library and the place of a call that is given no array.
_NO_ARRAYS: tuple[Any, Any] = ("numpy", None)


class Arrays(ABC):
    """The arrays of one library on one device."""

    driver: Driver

    @abstractmethod
    def maker(self, shape: Sequence[int], dtype: Any) -> Callable[[], Any]:
        """A function that makes an array. `dtype` is a name, or the type of another array."""

    @abstractmethod
    def start(self, array: Any) -> int:
        """A number that two views of one array share."""

    @abstractmethod
    def run(self, commands: list[Command], arrays: list[Any], written: list[int]) -> None:
        """`written` has the positions of the outputs."""


def _numpy_type(dtype: Any) -> Any:
    return np.dtype(BITS.get(dtype, dtype) if isinstance(dtype, str) else dtype)


def _torch_type(dtype: Any) -> Any:
    return getattr(sys.modules["torch"], dtype) if isinstance(dtype, str) else dtype


def _run_at(driver: Driver, commands: list[Command], addresses: list[int], stream: int) -> None:
    # The variants were checked on aligned buffers, and may load 16 bytes at once.
    if math.gcd(16, *addresses) != 16:
        raise Error(
            "an array does not start at a multiple of 16 bytes, as a slice may not; copy it"
        )
    driver.run(commands, addresses, stream)


class _Host(Arrays):
    """NumPy's arrays and PyTorch's on the CPU, which are copied to the device and back."""

    def __init__(self, dispatcher: Json, is_torch: bool) -> None:
        tuned, self._is_torch = [device["name"] for device in dispatcher["devices"]], is_torch
        self.driver = (
            _cuda(0) if dispatcher["language"] == "cuda" else _open_cl(_opencl.own_queue(tuned))
        )

    def maker(self, shape: Sequence[int], dtype: Any) -> Callable[[], Any]:
        if self._is_torch:
            return functools.partial(
                sys.modules["torch"].empty, shape, dtype=_torch_type(dtype), device="cpu"
            )
        return functools.partial(np.empty, shape, _numpy_type(dtype))

    def start(self, array: Any) -> int:
        return id(array)

    def run(self, commands: list[Command], arrays: list[Any], written: list[int]) -> None:
        if self._is_torch:
            arrays = [
                array.detach().reshape(-1).view(_torch_type("uint8")).numpy() for array in arrays
            ]
        if not all(arrays[at].flags.writeable for at in written):
            raise Error("an array that the kernel writes is read-only; copy it")
        with ExitStack() as stack:
            buffers = []
            for array in arrays:
                buffers.append(self.driver.allocate(array.nbytes))
                stack.callback(self.driver.free, buffers[-1])
                if array.size:
                    self.driver.upload(buffers[-1], array)
            self.driver.run(commands, buffers, self.driver.queue)
            for at in written:
                if arrays[at].size:
                    self.driver.download(buffers[at], arrays[at])


class _Torch(Arrays):
    def __init__(self, card: int) -> None:
        self._torch, self._card, self.driver = sys.modules["torch"], card, _cuda(card)
        # The public way to the stream makes an object, which costs more than a launch.
        self._stream = self._torch._C._cuda_getCurrentRawStream

    def maker(self, shape: Sequence[int], dtype: Any) -> Callable[[], Any]:
        model = self._torch.empty(0, dtype=_torch_type(dtype), device=f"cuda:{self._card}")
        return functools.partial(model.new_empty, shape)

    def start(self, array: Any) -> int:
        return int(array.data_ptr())

    def run(self, commands: list[Command], arrays: list[Any], written: list[int]) -> None:
        _run_at(
            self.driver, commands, [array.data_ptr() for array in arrays], self._stream(self._card)
        )


class _CuPy(Arrays):
    def __init__(self, card: int) -> None:
        self._cupy, self._card, self.driver = sys.modules["cupy"], card, _cuda(card)

    def maker(self, shape: Sequence[int], dtype: Any) -> Callable[[], Any]:
        def make() -> Any:
            with self._cupy.cuda.Device(self._card):
                return self._cupy.empty(shape, _numpy_type(dtype))

        return make

    def start(self, array: Any) -> int:
        return int(array.data.ptr)

    def run(self, commands: list[Command], arrays: list[Any], written: list[int]) -> None:
        stream = self._cupy.cuda.get_current_stream(self._card).ptr
        _run_at(self.driver, commands, [array.data.ptr for array in arrays], stream)


class _PyOpenCl(Arrays):
    def __init__(self, queue: Any) -> None:
        if queue is None:
            raise Error("a PyOpenCL array has no queue; give it one with `with_queue`")
        self._cl, self._queue, self.driver = sys.modules["pyopencl"], queue, _open_cl(queue.int_ptr)

    def maker(self, shape: Sequence[int], dtype: Any) -> Callable[[], Any]:
        return functools.partial(
            self._cl.array.empty, self._queue, tuple(shape), _numpy_type(dtype)
        )

    def start(self, array: Any) -> int:
        return int(array.base_data.int_ptr) if array.size else 0

    def run(self, commands: list[Command], arrays: list[Any], written: list[int]) -> None:
        if any(array.offset for array in arrays):
            raise Error("an array starts inside its buffer, as a slice does; copy it")
        if events := [event for array in arrays for event in array.events]:
            self._cl.enqueue_barrier(self._queue, wait_for=events)
        buffers = [self.start(array) for array in arrays]
        self.driver.run(commands, buffers, self.driver.queue)
        end = self._cl.enqueue_marker(self._queue)
        for at in written:
            arrays[at].add_event(end)


# Each gives an array's library, its place, its type, its shape, and whether it is contiguous.
_TRAITS: dict[str, Callable[[Any], tuple[Hashable, ...]]] = {
    "numpy.ndarray": lambda a: ("numpy", -1, a.dtype, a.shape, a.flags.c_contiguous),
    "torch.Tensor": lambda a: (
        "torch",
        a.device,
        a.dtype,
        a.shape,
        a.is_contiguous() and not (a.is_conj() or a.is_neg()),
    ),
    "cupy.ndarray": lambda a: ("cupy", a.device.id, a.dtype, a.shape, a.flags.c_contiguous),
    "pyopencl.array.Array": lambda a: ("pyopencl", a.queue, a.dtype, a.shape, a.flags.c_contiguous),
}


@functools.cache
def traits_of(kind: type) -> Callable[[Any], tuple[Hashable, ...]]:
    """What a call's plan depends on in an array of this class."""
    for base in kind.__mro__:
        if traits := _TRAITS.get(f"{base.__module__}.{base.__name__}"):
            return traits
    raise Error(
        f"a {kind.__name__} is no array of NumPy, PyTorch, CuPy or PyOpenCL; give a number as a keyword"
    )


def arrays_like(dispatcher: Json, given: dict[str, Any]) -> Arrays:
    """The kind that all these arrays have. Without any, the outputs are NumPy's."""
    places: dict[tuple[Any, Any], str] = {}
    for name, array in given.items():
        library, place, *_, is_contiguous = traits_of(array.__class__)(array)
        places.setdefault((library, place), name)
        if not is_contiguous:
            raise Error(f"`{name}` is not contiguous in row-major order; make it so first")
    if len(places) > 1:
        first, second, *_ = places.values()
        raise Error(f"`{first}` and `{second}` differ in their library, device or queue")
    library, place = next(iter(places), _NO_ARRAYS)
    if library == "numpy" or (library == "torch" and place.type == "cpu"):
        return _Host(dispatcher, library == "torch")
    is_cuda = dispatcher["language"] == "cuda"
    if library == "pyopencl" and not is_cuda:
        return _PyOpenCl(place)
    if library == "cupy" and is_cuda:
        return _CuPy(place)
    if library == "torch" and place.type == "cuda" and is_cuda:
        return _Torch(place.index)
    language = "CUDA" if is_cuda else "OpenCL"
    raise Error(
        f"the kernels are in {language}, which cannot reach these arrays of {library}; pass them on the host"
    )

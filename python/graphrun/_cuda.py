"""Runs a shipped variant's commands through CUDA's driver, in a card's primary context."""

import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ctypes import (
    CDLL,
    Structure,
    addressof,
    byref,
    c_char_p,
    c_int,
    c_size_t,
    c_uint,
    c_uint64,
    c_void_p,
    create_string_buffer,
)
from typing import Any

from numpy.typing import NDArray

from ._driver import Command, Driver, library
from ._errors import Error
from ._process import Json

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_MOST_SHARED_BYTES, _ALLOW_LARGE_CLUSTERS = 8, 14
_COOPERATIVE, _CLUSTER_DIMENSION, _EARLY_START = 2, 4, 6
_MAP_BYTES, _PROMOTION_128 = 128, 2


class _LaunchConfig(Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    )


@functools.cache
def _api() -> CDLL:
    return library("CUDA", "libcuda.so.1")


def _failure(name: str, error: int) -> Error:
    text = c_char_p()
    _api().cuGetErrorName(error, byref(text))
    return Error(f"{name} has failed with {(text.value or b'error %d' % error).decode()}")


def _call(name: str, *arguments: Any) -> None:
    if error := getattr(_api(), name)(*arguments):
        raise _failure(name, error)


def _fill(address: int, size: int, pattern: bytes, stream: int) -> None:
    word, count = c_uint(int.from_bytes(pattern, "little")), c_size_t(size // len(pattern))
    _call(f"cuMemsetD{8 * len(pattern)}Async", c_uint64(address), word, count, c_void_p(stream))


def _copy(source: int, to: int, size: int, stream: int) -> None:
    _call("cuMemcpyDtoDAsync_v2", c_uint64(to), c_uint64(source), c_size_t(size), c_void_p(stream))


def _store(address: int, value: bytes, stream: int) -> None:
    """Stores by fills, because a CUDA graph would keep only the address of what a copy reads."""
    period = 1 if len(value) % 4 else 4
    for at in range(0, len(value), period):
        _fill(address + at, period, value[at : at + period], stream)


def _encode_map(place: int, start: int, content: Json) -> None:
    extents, strides = ((c_uint64 * 5)(*content[name]) for name in ["extents", "strides"])
    tile, steps = (c_uint * 5)(*content["tile"]), (c_uint * 5)(1, 1, 1, 1, 1)
    array = (content["data_type"], len(content["tile"]), c_void_p(start + content["offset"]))
    layout = (extents, strides, tile, steps, 0, content["swizzle"], _PROMOTION_128, 0)
    _call("cuTensorMapEncodeTiled", c_void_p(place), *array, *layout)


def _attributes(launch: Json) -> list[list[int]]:
    """Each attribute has its kind, a gap, and then a union of 16 words."""
    cluster = (
        [[_CLUSTER_DIMENSION, 0, *[*launch["cluster"], 1, 1][:3]]] if launch["cluster"] else []
    )
    listed = cluster + [[_COOPERATIVE, 0, 1]] * launch["cooperative"]
    listed += [[_EARLY_START, 0, 1]] * launch["starts_early"]
    return [words + [0] * (18 - len(words)) for words in listed]


class Cuda(Driver):
    def __init__(self, card: int) -> None:
        super().__init__()
        name, major, minor = create_string_buffer(256), c_int(), c_int()
        self._context, self._current = c_void_p(), c_void_p()
        self._ask_context = functools.partial(_api().cuCtxGetCurrent, byref(self._current))
        _call("cuInit", 0)
        _call("cuDevicePrimaryCtxRetain", byref(self._context), card)
        _call("cuDeviceGetName", name, len(name), card)
        _call("cuDeviceGetAttribute", byref(major), _CAPABILITY_MAJOR, card)
        _call("cuDeviceGetAttribute", byref(minor), _CAPABILITY_MINOR, card)
        self._target = b".target sm_%d%d" % (major.value, minor.value)
        self._allowed_shared_bytes: dict[int | None, int] = {}
        self.name, self.version, self.is_gpu, self.queue = name.value.decode(), "", True, 0

    @contextmanager
    def _entered(self) -> Iterator[None]:
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _api().cuCtxPopCurrent_v2(byref(c_void_p()))

    def load(
        self, binaries: list[bytes], is_tuned: bool, source: bytes, options: str
    ) -> int | None:
        # For another card the driver compiles the PTX. It refuses an instruction that the card lacks.
        module, retargeted = (
            c_void_p(),
            re.sub(rb"(?m)^\.target sm_\w+", self._target, binaries[-1]),
        )
        with self._entered():
            loaded = (
                _api().cuModuleLoadData(byref(module), code) == 0
                for code in [*binaries, retargeted]
            )
            return module.value if any(loaded) else None

    def prepare(self, command: Json, slots: Mapping[str, int]) -> Command:
        size = command.get("bytes", 0)
        if command["do"] == "fill":
            slot, pattern = slots[command["buffer"]], bytes(command["pattern"])
            return lambda buffers, stream: _fill(buffers[slot], size, pattern, stream)
        if command["do"] == "copy":
            source, to = slots[command["from"]], slots[command["to"]]
            return lambda buffers, stream: _copy(buffers[source], buffers[to], size, stream)
        if command["do"] == "pointers":
            table, listed = slots[command["buffer"]], [slots[name] for name in command["of"]]
            return lambda buffers, stream: _store(
                buffers[table], b"".join(buffers[at].to_bytes(8, "little") for at in listed), stream
            )
        with self._entered():
            return (self._launch if command["do"] == "launch" else self._set_symbol)(command, slots)

    def _set_symbol(self, command: Json, slots: Mapping[str, int]) -> Command:
        address, room, (kind, content), size = (
            c_uint64(),
            c_size_t(),
            command["from"],
            command["bytes"],
        )
        module, symbol = c_void_p(command["program"]), command["symbol"]
        _call("cuModuleGetGlobal_v2", byref(address), byref(room), module, symbol.encode())
        if room.value < size:
            raise Error(
                f"the kernel's `{symbol}` has {room.value} bytes, and these values need {size}"
            )
        if kind == "buffer":
            return lambda buffers, stream: _copy(
                buffers[slots[content]], address.value, size, stream
            )
        return lambda buffers, stream: _store(address.value, content, stream)

    def _launch(self, command: Json, slots: Mapping[str, int]) -> Command:
        kernel, config = c_void_p(), _LaunchConfig()
        _call(
            "cuModuleGetFunction",
            byref(kernel),
            c_void_p(command["program"]),
            command["entry"].encode(),
        )
        config.block[:] = [*command["local"], 1, 1][:3]
        config.grid[:] = [
            items // side
            for items, side in zip([*command["global"], 1, 1], config.block, strict=False)
        ]
        listed = _attributes(command)
        attributes = (c_uint * (18 * len(listed)))(*(word for words in listed for word in words))
        config.attributes, config.attribute_count = addressof(attributes), len(listed)
        # A card without clusters refuses this, and needs none.
        _api().cuFuncSetAttribute(kernel, _ALLOW_LARGE_CLUSTERS, 1)
        kept: list[Any] = [attributes]
        places, cells, maps = [], [], []
        for kind, content in command["arguments"]:
            if kind == "local":
                config.shared_bytes += content
            elif kind == "buffer":
                cells.append((cell := c_uint64(), slots[content]))
                places.append(addressof(cell))
            elif kind == "value":
                kept.append(create_string_buffer(content))
                places.append(addressof(kept[-1]))
            else:
                kept.append(create_string_buffer(2 * _MAP_BYTES))
                places.append(-(-addressof(kept[-1]) // _MAP_BYTES) * _MAP_BYTES)
                maps.append((places[-1], slots[content["buffer"]], content))
        if config.shared_bytes > self._allowed_shared_bytes.get(kernel.value, 0):
            _call("cuFuncSetAttribute", kernel, _MOST_SHARED_BYTES, config.shared_bytes)
            self._allowed_shared_bytes[kernel.value] = config.shared_bytes
        addresses = (c_void_p * len(places))(*places)
        enqueue = functools.partial(_api().cuLaunchKernelEx, byref(config), kernel, addresses, None)

        def launch(buffers: list[int], stream: int, kept: object = kept) -> None:
            for cell, slot in cells:
                cell.value = buffers[slot]
            for place, slot, content in maps:
                _encode_map(place, buffers[slot], content)
            config.stream = stream
            if error := enqueue():
                raise _failure(f"the launch of `{command['entry']}`", error)

        return launch

    def run(self, commands: list[Command], buffers: list[int], queue: int) -> None:
        with self.lock:
            self._ask_context()
            if self._current.value != self._context.value:
                with self._entered():
                    return self.run(commands, buffers, queue)
            for command in commands:
                command(buffers, queue)

    def allocate(self, size: int) -> int:
        address = c_uint64()
        with self._entered():
            _call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
        return address.value

    def free(self, buffer: int) -> None:
        with self._entered():
            _api().cuMemFree_v2(c_uint64(buffer))

    def upload(self, buffer: int, array: NDArray[Any]) -> None:
        with self._entered():
            _call(
                "cuMemcpyHtoD_v2",
                c_uint64(buffer),
                c_void_p(array.ctypes.data),
                c_size_t(array.nbytes),
            )

    def download(self, buffer: int, array: NDArray[Any]) -> None:
        with self._entered():
            _call(
                "cuMemcpyDtoH_v2",
                c_void_p(array.ctypes.data),
                c_uint64(buffer),
                c_size_t(array.nbytes),
            )

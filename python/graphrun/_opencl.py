"""Runs a shipped variant's commands through OpenCL."""

import functools
import weakref
from collections.abc import Mapping
from ctypes import (
    CDLL,
    byref,
    c_char_p,
    c_int,
    c_size_t,
    c_uint,
    c_uint64,
    c_void_p,
    create_string_buffer,
    sizeof,
)
from typing import Any

from numpy.typing import NDArray

from ._driver import Command, Driver, library
from ._errors import Error
from ._process import Json

_QUEUE_CONTEXT, _QUEUE_DEVICE, _QUEUE_PROPERTIES = 0x1090, 0x1091, 0x1093
_DEVICE_TYPE, _DEVICE_NAME, _DRIVER_VERSION, _AMD_BOARD_NAME = 0x1000, 0x102B, 0x102D, 0x4038
_CPU, _GPU, _ALL_DEVICES, _READ_WRITE, _OUT_OF_ORDER = 2, 4, 0xFFFFFFFF, 1, 1
_ADDRESSING = {
    "none": 0x1130,
    "clamp_to_edge": 0x1131,
    "clamp": 0x1132,
    "repeat": 0x1133,
    "mirrored_repeat": 0x1134,
}
_FILTERS = {"nearest": 0x1140, "linear": 0x1141}
_NO_EVENTS = (0, None, None)
_START = c_size_t(0)


@functools.cache
def _api() -> CDLL:
    return library("OpenCL", "libOpenCL.so.1", "/System/Library/Frameworks/OpenCL.framework/OpenCL")


def _call(name: str, *arguments: Any) -> None:
    if error := getattr(_api(), name)(*arguments):
        raise Error(f"{name} has failed with OpenCL's error {error}")


def _create(kind: str, *arguments: Any) -> c_void_p:
    function, error = getattr(_api(), f"clCreate{kind}"), c_int()
    function.restype = c_void_p
    if not (handle := function(*arguments, byref(error))):
        raise Error(f"clCreate{kind} has failed with OpenCL's error {error.value}")
    return c_void_p(handle)


def _number(kind: str, handle: c_void_p, question: int) -> int:
    answer = c_uint64()
    _call(f"clGet{kind}Info", handle, question, c_size_t(sizeof(answer)), byref(answer), None)
    return answer.value


def _text(device: c_void_p, question: int) -> str:
    answer = create_string_buffer(512)
    _api().clGetDeviceInfo(device, question, c_size_t(len(answer)), answer, None)
    return answer.value.decode(errors="replace").strip()


def _name(device: c_void_p) -> str:
    """AMD names a device by its instruction set, and has a query of its own for the board."""
    name, board = _text(device, _DEVICE_NAME), _text(device, _AMD_BOARD_NAME)
    return f"{board} ({name})" if board else name


def _is_gpu(device: c_void_p) -> bool:
    return _number("Device", device, _DEVICE_TYPE) & (_CPU | _GPU) == _GPU


def _listed(function: Any, *arguments: Any) -> list[c_void_p]:
    handles, count = (c_void_p * 64)(), c_uint()
    has_failed = function(*arguments, len(handles), handles, byref(count))
    return [] if has_failed else [c_void_p(handle) for handle in handles[: count.value]]


def own_queue(tuned: list[str]) -> int:
    """A queue on a device that was tuned, else on the first GPU, else on the first device."""
    devices = [
        device
        for platform in _listed(_api().clGetPlatformIDs)
        for device in _listed(_api().clGetDeviceIDs, platform, c_uint64(_ALL_DEVICES))
    ]
    if not devices:
        raise Error("the kernels are in OpenCL, and this machine has no OpenCL device")
    return _queue_on(min(devices, key=lambda d: (_name(d) not in tuned, not _is_gpu(d))).value)


@functools.cache
def _queue_on(device: int) -> int:
    context = _create("Context", None, 1, byref(c_void_p(device)), None, None)
    return _create("CommandQueue", context, c_void_p(device), c_uint64(0)).value or 0


class OpenCl(Driver):
    def __init__(self, queue: int) -> None:
        super().__init__()
        handle = c_void_p(queue)
        # The queue is kept, so that no other can get its address.
        _call("clRetainCommandQueue", handle)
        self._context = c_void_p(_number("CommandQueue", handle, _QUEUE_CONTEXT))
        self._device = c_void_p(_number("CommandQueue", handle, _QUEUE_DEVICE))
        self._is_out_of_order = _number("CommandQueue", handle, _QUEUE_PROPERTIES) & _OUT_OF_ORDER
        self._kernels: dict[tuple[int, str], c_void_p] = {}
        self.queue, self.name, self.is_gpu = queue, _name(self._device), _is_gpu(self._device)
        self.version = _text(self._device, _DRIVER_VERSION)

    def load(
        self, binaries: list[bytes], is_tuned: bool, source: bytes, options: str
    ) -> int | None:
        device = byref(self._device)
        # A driver may crash on another's binary.
        forms: list[tuple[str, list[Any], str]] = [
            ("Binary", [device, byref(c_size_t(len(binary))), byref(c_char_p(binary)), None], "")
            for binary in binaries
            if is_tuned
        ]
        for form, arguments, flags in [
            *forms,
            ("Source", [byref(c_char_p(source)), None], options),
        ]:
            try:
                program = _create(f"ProgramWith{form}", self._context, 1, *arguments)
                _call("clBuildProgram", program, 1, device, flags.encode(), None, None)
                return program.value
            except Error:
                continue
        return None

    def prepare(self, command: Json, slots: Mapping[str, int]) -> Command:
        if command["do"] == "launch":
            return self._launch(command, slots)
        size = c_size_t(command["bytes"])

        def fill(buffers: list[int], queue: int) -> None:
            to, pattern = c_void_p(buffers[slots[command["buffer"]]]), bytes(command["pattern"])
            _call(
                "clEnqueueFillBuffer",
                c_void_p(queue),
                to,
                pattern,
                c_size_t(len(pattern)),
                _START,
                size,
                *_NO_EVENTS,
            )

        def copy(buffers: list[int], queue: int) -> None:
            ends = [c_void_p(buffers[slots[command[end]]]) for end in ["from", "to"]]
            _call("clEnqueueCopyBuffer", c_void_p(queue), *ends, _START, _START, size, *_NO_EVENTS)

        return fill if command["do"] == "fill" else copy

    def _launch(self, command: Json, slots: Mapping[str, int]) -> Command:
        key = (command["program"], command["entry"])
        if key not in self._kernels:
            self._kernels[key] = _create("Kernel", c_void_p(key[0]), key[1].encode())
        kernel, axes = self._kernels[key], len(command["global"])
        sizes = [
            command[name] and (c_size_t * axes)(*command[name]) for name in ["global", "local"]
        ]
        arguments: list[tuple[int, Any]] = []
        cells, samplers = [], []
        for kind, content in command["arguments"]:
            if kind == "value":
                arguments.append((len(content), content))
            elif kind == "local":
                arguments.append((max(content, 1), None))
            elif kind == "buffer":
                cells.append((handle := c_void_p(), slots[content]))
                arguments.append((sizeof(handle), byref(handle)))
            else:
                modes = _ADDRESSING[content["address"]], _FILTERS[content["filter"]]
                samplers.append(
                    handle := _create("Sampler", self._context, int(content["normalized"]), *modes)
                )
                arguments.append((sizeof(handle), byref(handle)))

        def launch(buffers: list[int], queue: int) -> None:
            for cell, slot in cells:
                cell.value = buffers[slot]
            for position, (size, value) in enumerate(arguments):
                _call("clSetKernelArg", kernel, position, c_size_t(size), value)
            _call(
                "clEnqueueNDRangeKernel", c_void_p(queue), kernel, axes, None, *sizes, *_NO_EVENTS
            )

        for sampler in samplers:
            weakref.finalize(launch, _api().clReleaseSampler, sampler)
        return launch

    def run(self, commands: list[Command], buffers: list[int], queue: int) -> None:
        with self.lock:
            for command in commands:
                self._keep_order()
                command(buffers, queue)
            self._keep_order()

    def _keep_order(self) -> None:
        if self._is_out_of_order:
            _call("clEnqueueBarrierWithWaitList", c_void_p(self.queue), *_NO_EVENTS)

    def allocate(self, size: int) -> int:
        return (
            _create(
                "Buffer", self._context, c_uint64(_READ_WRITE), c_size_t(max(size, 1)), None
            ).value
            or 0
        )

    def free(self, buffer: int) -> None:
        _call("clReleaseMemObject", c_void_p(buffer))

    def upload(self, buffer: int, array: NDArray[Any]) -> None:
        self._transfer("clEnqueueWriteBuffer", buffer, array)

    def download(self, buffer: int, array: NDArray[Any]) -> None:
        self._transfer("clEnqueueReadBuffer", buffer, array)

    def _transfer(self, name: str, buffer: int, array: NDArray[Any]) -> None:
        size, start = c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        _call(name, c_void_p(self.queue), c_void_p(buffer), 1, _START, size, start, *_NO_EVENTS)

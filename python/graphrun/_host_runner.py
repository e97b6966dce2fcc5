"""A program that calls one function of a library, and writes its time and its outputs to files.

It is started for every sample, so it does without NumPy and the rest of the package.
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

PORTABLE_AND_MAPPED = 3


def pinned(size: int) -> Any:
    """Host memory that a CUDA kernel can read and write."""
    cuda, context, memory = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    status = (
        cuda.cuInit(0)
        or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or cuda.cuCtxSetCurrent(context)
        or cuda.cuMemHostAlloc(ctypes.byref(memory), ctypes.c_size_t(size), PORTABLE_AND_MAPPED)
    )
    if not memory.value:
        sys.exit(f"cannot allocate {size} bytes of pinned memory (CUDA error {status})")
    return (ctypes.c_char * size).from_address(memory.value)


def main(entry: str) -> None:
    function = getattr(ctypes.CDLL("./kernel.so"), entry)
    function.restype = ctypes.c_float
    passed, arrays = [], []
    for argument in json.loads(Path("arguments.json").read_text(encoding="utf-8")):
        file = Path(argument["file"]).read_bytes()
        start = len(file) - argument["bytes"]
        header, content = file[:start], file[start:]
        if argument["scalar"]:
            passed.append(getattr(ctypes, argument["scalar"]).from_buffer_copy(content))
        else:
            size = len(content)
            passed.append(pinned(size) if argument["is_pinned"] else (ctypes.c_char * size)())
            arrays.append((passed[-1], header, content, argument["output"]))
    # The first call pays for starting the driver and loading the kernels.
    for _ in range(2):
        for memory, _header, content, _output in arrays:
            ctypes.memmove(memory, content, len(content))
        time_ms = function(*passed)
    if not time_ms >= 0:
        sys.exit(f"{entry} returned {time_ms}, which is no time")
    for memory, header, _content, output in arrays:
        if output:
            Path(output).write_bytes(header + memory.raw)
    Path("time.json").write_text(json.dumps({"time_ms": time_ms}), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])

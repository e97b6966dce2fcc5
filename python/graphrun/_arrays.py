"""Turns a caller's arguments into NumPy arrays."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy lacks these floats, so their bits come and go as integers.
BITS = {"bfloat16": "uint16", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}


def on_host(value: Any) -> NDArray[Any]:
    """A NumPy, CuPy or PyTorch array or a NumPy scalar, as a NumPy array."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        bits = BITS.get(str(value.dtype).removeprefix("torch."))
        return np.asarray(value.view(getattr(sys.modules["torch"], bits)) if bits else value)
    return np.asarray(value.get() if hasattr(value, "__cuda_array_interface__") else value)


def argument(value: Any, place: str) -> NDArray[Any]:
    if not hasattr(value, "dtype"):
        raise TypeError(
            f"{place} is a {type(value).__name__}, which has no fixed size; "
            "give an array, or a scalar such as numpy.int32"
        )
    return on_host(value)


def is_pinned(array: Any) -> bool:
    """Whether CuPy or PyCUDA has allocated a host array so that kernels can reach it."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return any(word in type(array).__name__ for word in ("Pinned", "Pagelocked"))


def memory_order(array: NDArray[Any]) -> Any:
    """A kernel sees an array's elements as they lie in memory."""
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"

"""The right answers of the kernels that combine neighbours."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector = NDArray[np.float64]


def windows(x: Vector) -> Vector:
    return np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, mode="edge"), 3)


def blur(x: Vector) -> ArrayLike:
    return windows(x) @ [0.25, 0.5, 0.25]


def erode(x: Vector) -> ArrayLike:
    return np.asarray(windows(x).min(axis=1))


def dilate(x: Vector) -> ArrayLike:
    return np.asarray(windows(x).max(axis=1))

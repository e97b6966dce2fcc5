"""Filters each row, and sums it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def filtered_sums(x: NDArray[np.float16], taps: NDArray[np.float32]) -> ArrayLike:
    wide = x.astype(np.float64)
    filtered = taps[0] * wide[:, :-2] + taps[1] * wide[:, 1:-1] + taps[2] * wide[:, 2:]
    return np.asarray(filtered.sum(axis=1))

"""Sorts the keys."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def sort(keys: NDArray[np.uint32]) -> ArrayLike:
    return np.sort(keys)

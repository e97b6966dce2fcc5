"""Sums the vector in double precision."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def total(x: NDArray[np.float32]) -> ArrayLike:
    return x.sum(dtype=np.float64)

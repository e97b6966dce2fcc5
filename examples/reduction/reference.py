"""Sums the vector in double precision."""

import numpy as np
from numpy.typing import NDArray


def total(x: NDArray[np.float32]) -> float:
    return float(x.sum(dtype=np.float64))

"""Computes the right answer. graphrun passes each input by its name."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def blur(x: NDArray[np.float32]) -> ArrayLike:
    return 0.25 * x[:-2] + 0.5 * x[1:-1] + 0.25 * x[2:]

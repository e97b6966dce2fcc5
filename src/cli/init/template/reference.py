"""Computes the right answer. graphrun passes each input by its name."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def blur(x: NDArray[np.float32]) -> ArrayLike:
    return (x[:-2] + 2 * x[1:-1] + x[2:]) / 4

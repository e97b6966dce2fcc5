"""Computes the right answer. graphrun passes each input by its name."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def blur(x: NDArray[np.float32]) -> ArrayLike:
    return np.convolve(x, [0.25, 0.5, 0.25], mode="valid")

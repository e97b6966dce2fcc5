"""Advances a grid of temperatures by one step."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def heat(before: NDArray[np.float32], rate: float) -> ArrayLike:
    grid = np.pad(before.astype(np.float64), 1, mode="edge")
    around = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
    return before + rate * (around - 4 * before)

"""Takes the mean of each square of 2 by 2 pixels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def box(picture: NDArray[np.float32]) -> ArrayLike:
    grid = np.pad(picture, [(0, 1), (0, 1), (0, 0)], mode="edge")
    return (grid[:-1, :-1] + grid[1:, :-1] + grid[:-1, 1:] + grid[1:, 1:]) / 4

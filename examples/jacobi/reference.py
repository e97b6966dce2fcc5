"""Runs Jacobi iterations. `steps` is a variable of the manifest."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def jacobi(load: NDArray[np.float32], u: NDArray[np.float32], steps: int) -> ArrayLike:
    wide = u.astype(np.float64)
    for _ in range(steps):
        grid = np.pad(wide, 1)
        wide = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:] + load) / 4
    return wide

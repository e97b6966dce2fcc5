"""Writes a grid of temperatures, and the same grid one step later."""

import numpy as np

RATE = 0.2

before = np.random.default_rng(0).random((500, 700), dtype=np.float32)
grid = np.pad(before.astype(np.float64), 1, mode="edge")
around = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
np.save("before.npy", before)
np.save("after.npy", before + RATE * (around - 4 * grid[1:-1, 1:-1]))

"""Advances a grid of temperatures by one step."""

import numpy as np

before, rate = np.load("in/before.npy").astype(np.float64), np.load("in/rate.npy")
grid = np.pad(before, 1, mode="edge")
around = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
np.save("out/after.npy", before + rate * (around - 4 * before))

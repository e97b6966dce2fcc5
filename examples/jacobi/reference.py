"""Runs as many Jacobi iterations as the command line says."""

import sys

import numpy as np

load, u = np.load("in/load.npy"), np.load("in/u.npy").astype(np.float64)
for _ in range(int(sys.argv[1])):
    grid = np.pad(u, 1)
    u = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:] + load) / 4
np.save("out/u.npy", u)

"""Filters each row, and sums it."""

import numpy as np

x, taps = np.load("in/x.npy").astype(np.float64), np.load("in/taps.npy")
np.save("out/sums.npy", (taps[0] * x[:, :-2] + taps[1] * x[:, 1:-1] + taps[2] * x[:, 2:]).sum(1))

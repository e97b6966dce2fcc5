"""Writes a vector and its sum."""

import numpy as np

x = np.random.default_rng(0).random(1_000_003, dtype=np.float32)
np.save("x.npy", x)
np.save("total.npy", x.sum(dtype=np.float64, keepdims=True))

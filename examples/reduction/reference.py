"""Sums the vector in double precision."""

import numpy as np

np.save("out/total.npy", np.load("in/x.npy").sum(dtype=np.float64, keepdims=True))

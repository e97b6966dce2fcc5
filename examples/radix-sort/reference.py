"""Sorts the keys."""

import numpy as np

np.save("out/keys.npy", np.sort(np.load("in/keys.npy")))

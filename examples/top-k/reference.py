"""Finds the k largest values."""

import numpy as np

k = np.load("in/k.npy")
np.save("out/top.npy", np.sort(np.load("in/x.npy"))[-k:])
np.save("out/found.npy", [k])

"""Takes the mean of each square of 2 by 2 pixels."""

import numpy as np

grid = np.pad(np.load("in/picture.npy"), [(0, 1), (0, 1), (0, 0)], mode="edge")
np.save("out/smooth.npy", (grid[:-1, :-1] + grid[1:, :-1] + grid[:-1, 1:] + grid[1:, 1:]) / 4)

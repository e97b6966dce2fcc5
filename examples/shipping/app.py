"""Computes y += 3 x with the shipped kernel. Run it with: python3 app.py shipped 20483"""

import sys

import numpy as np

import graphrun

saxpy, n = graphrun.load(sys.argv[1]), int(sys.argv[2])
x = np.arange(n, dtype=np.float32) % 1000
y = saxpy(x, x.copy(), a=3.0)
print(f"n={n} {saxpy.choice(x, y)}: {np.count_nonzero(y != 4 * x)} wrong")

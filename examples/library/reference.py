"""The right answers of the kernels that work on each element alone."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector = NDArray[np.float64]


def relu(x: Vector) -> ArrayLike:
    return np.maximum(x, 0)


def square(x: Vector) -> ArrayLike:
    return x * x


def negate(x: Vector) -> ArrayLike:
    return -x


def halve(x: Vector) -> ArrayLike:
    return x / 2


def add(x: Vector, y: Vector) -> ArrayLike:
    return x + y


def sub(x: Vector, y: Vector) -> ArrayLike:
    return x - y


def mul(x: Vector, y: Vector) -> ArrayLike:
    return x * y


def max(x: Vector, y: Vector) -> ArrayLike:
    return np.maximum(x, y)

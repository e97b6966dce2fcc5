import numpy as np
from numpy.typing import NDArray


def total(a: NDArray[np.float32], b: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.array([a.sum(dtype=np.float64) + b.sum(dtype=np.float64)])

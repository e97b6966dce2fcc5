import numpy as np
from numpy.typing import NDArray


def product(a: NDArray[np.float16], b: NDArray[np.float16]) -> NDArray[np.float32]:
    return a.astype(np.float32) @ b.astype(np.float32)

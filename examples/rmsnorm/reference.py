from typing import Any

import numpy as np
from numpy.typing import NDArray


def rmsnorm(x: NDArray[Any], weight: NDArray[Any], eps: float) -> Any:
    squares = np.square(x, dtype=np.float64).mean(axis=1, keepdims=True)
    return x / np.sqrt(squares + eps) * weight

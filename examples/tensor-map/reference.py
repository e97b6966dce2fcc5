import numpy as np
from numpy.typing import NDArray


def copy(x: NDArray[np.float32]) -> NDArray[np.float32]:
    return x

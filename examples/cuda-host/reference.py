import numpy as np
from numpy.typing import NDArray


def scale(x: NDArray[np.float32]) -> NDArray[np.float32]:
    return 2 * x

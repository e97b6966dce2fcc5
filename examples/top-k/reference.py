"""Finds the k largest values."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def top(x: NDArray[np.float32], k: int) -> dict[str, ArrayLike]:
    return {"top": np.sort(x)[-k:], "found": k}

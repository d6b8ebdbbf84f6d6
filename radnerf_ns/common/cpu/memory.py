"""Arrays that start on a cache line. This module needs no numba, and numba can compile it."""

import numpy as np

_CACHE_LINE_FLOATS = 16


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A float32 matrix in which no vector straddles two cache lines."""
    spare = np.zeros(rows * columns + _CACHE_LINE_FLOATS, np.float32)
    start = -(np.intp(spare.ctypes.data) // 4) % _CACHE_LINE_FLOATS
    return spare[start : start + rows * columns].reshape(rows, columns)

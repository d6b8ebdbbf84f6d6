"""Products of small row-major matrices that stay in a core's cache. Widths are multiples of LANES."""

from typing import Any

import numpy as np

from radnerf_ns.common.cpu.simd import (
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    if_above,
    inline,
    load,
    maximum,
    product_tile,
    serial,
    store,
)

_PLAIN, _RELU, _RELU_GRADIENT, _ADD = range(4)


@inline
def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A matrix that starts on a cache line, so that no vector straddles two."""
    spare = np.zeros(rows * columns + LANES, np.float32)
    start = (LANES - np.intp(spare.ctypes.data) // 4 % LANES) % LANES
    return spare[start : start + rows * columns].reshape(rows, columns)


def _make_product(finish: int) -> Any:
    def make_columns(columns: int) -> Any:
        @inline
        def fill(
            a: np.ndarray, strides: tuple[int, int], b: np.ndarray, out: np.ndarray, rows: int, depth: int
        ) -> None:
            width = out.shape[1]
            for row in range(0, rows, TILE_ROWS):
                for column in range(0, width, columns):
                    tile = product_tile(a, row * strides[0], strides, b, column, depth, columns)
                    for i in range(TILE_ROWS):
                        at, value = (row + i) * width + column, tile[i]
                        if finish == _RELU:
                            value = maximum(value, 0.0)
                        elif finish == _RELU_GRADIENT:
                            value = if_above(load(out, at, columns), 0.0, value, 0.0)
                        elif finish == _ADD:
                            value = value + load(out, at, columns)
                        store(out, at, value)

        return fill

    fill_wide, fill_narrow = make_columns(TILE_COLUMNS), make_columns(LANES)

    @serial
    def product(a: np.ndarray, b: np.ndarray, out: np.ndarray, count: int) -> None:
        if finish == _ADD:
            strides, rows, depth = (1, a.shape[1]), len(out), count
        else:
            strides, rows, depth = (a.shape[1], 1), count, len(b)
        if out.shape[1] % TILE_COLUMNS == 0:
            fill_wide(a, strides, b, out, rows, depth)
        else:
            fill_narrow(a, strides, b, out, rows, depth)

    return product


# Each takes (a, b, out, count), and all but the last may write rows of `out` up to the next multiple of TILE_ROWS.
linear = _make_product(_PLAIN)
"""out[:count] = a[:count, :len(b)] @ b"""
linear_relu = _make_product(_RELU)
"""The same, then a ReLU."""
linear_through_relu = _make_product(_RELU_GRADIENT)
"""The same, kept where `out` was positive: it turns a ReLU's activations into their gradient."""
add_outer = _make_product(_ADD)
"""out += a[:count].T @ b[:count]"""

"""Products of small row-major matrices that stay in a core's cache. Widths are multiples of LANES."""

from functools import cache
from typing import Any

import numpy as np

from radnerf_ns.common.cpu import memory
from radnerf_ns.common.cpu.jit import inline, leaf
from radnerf_ns.common.cpu.simd import LANES, if_above, load, maximum, store
from radnerf_ns.common.cpu.tiles import TILE_COLUMNS, TILE_ROWS, make_product_tile

PLAIN, RELU, RELU_GRADIENT, ADD = np.arange(4)
"""How a product goes into `out`: as it is; through a ReLU; only where `out` was positive; or added. They are NumPy's
integers, since numba would compile a function again for each of Python's."""


aligned_zeros = inline(memory.aligned_zeros)


@cache  # wide and narrow are one function where a tile is a vector wide
def _make_fill(lanes: int, *, of_pairs: bool) -> Any:
    product_tile = make_product_tile(lanes, of_pairs=of_pairs)

    @leaf
    def fill(a: np.ndarray, strides: Any, b: np.ndarray, out: np.ndarray, sizes: Any, finish: int) -> None:
        (rows, columns, depth), width = sizes, out.shape[1]
        for row in range(0, rows, TILE_ROWS):
            for column in range(0, columns, lanes):
                tile, at = product_tile(a, row * strides[0], strides, b, column, depth), row * width + column
                if finish == PLAIN:
                    for i in range(TILE_ROWS):
                        store(out, at + i * width, tile[i])
                elif finish == RELU:
                    for i in range(TILE_ROWS):
                        store(out, at + i * width, maximum(tile[i], 0.0))
                elif finish == RELU_GRADIENT:
                    for i in range(TILE_ROWS):
                        store(out, at + i * width, if_above(load(out, at + i * width, lanes), 0.0, tile[i], 0.0))
                else:
                    for i in range(TILE_ROWS):
                        store(out, at + i * width, load(out, at + i * width, lanes) + tile[i])

    return fill


def make_product(*, of_pairs: bool) -> Any:
    """A function (a, strides, b, out, (rows, columns, depth), finish) for out[:rows, :columns] = A @ b[:depth].

    A[i, k] is `a.flat[i * strides[0] + k * strides[1]]`. Rows are done up to the next multiple of TILE_ROWS.
    """
    fill_wide, fill_narrow = _make_fill(TILE_COLUMNS, of_pairs=of_pairs), _make_fill(LANES, of_pairs=of_pairs)

    @leaf
    def product(a: np.ndarray, strides: Any, b: np.ndarray, out: np.ndarray, sizes: Any, finish: int) -> None:
        if sizes[1] % TILE_COLUMNS == 0:
            fill_wide(a, strides, b, out, sizes, finish)
        else:
            fill_narrow(a, strides, b, out, sizes, finish)

    return product


_product = make_product(of_pairs=False)


@leaf
def linear(a: np.ndarray, b: np.ndarray, out: np.ndarray, count: int) -> None:
    """out[:count] = a[:count, :len(b)] @ b"""
    _product(a, (a.shape[1], 1), b, out, (count, out.shape[1], len(b)), PLAIN)


@leaf
def linear_through_relu(a: np.ndarray, b: np.ndarray, out: np.ndarray, count: int) -> None:
    """The same, kept where `out` was positive: it turns a ReLU's activations into their gradient."""
    _product(a, (a.shape[1], 1), b, out, (count, out.shape[1], len(b)), RELU_GRADIENT)


@leaf
def add_outer(a: np.ndarray, b: np.ndarray, out: np.ndarray, count: int) -> None:
    """out += a[:count].T @ b[:count]"""
    _product(a, (1, a.shape[1]), b, out, (len(out), out.shape[1], count), ADD)

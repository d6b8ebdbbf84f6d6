"""The hash grid. Loops go level by level, so that one level's rows stay in the cache, and block by block, so that
the rows' addresses are all known before the first is read and their cache misses overlap.
"""

from typing import Any

import numpy as np
from numba import intp, uintp

from radnerf_ns.common.cpu.jit import inline, kernel, leaf, own_share
from radnerf_ns.common.cpu.pool import Thread
from radnerf_ns.common.cpu.simd import (
    LANES,
    any_nonzero,
    if_above,
    load,
    maximum,
    minimum,
    prefetch,
    round_down,
    store,
    to_int,
    total,
    zeros,
)
from radnerf_ns.kernels.hash_levels import FEATURES, PRIME_Y, PRIME_Z

_POINTS = 528
"""Not a power of two, so that the corners' lists fall in different sets of the cache."""
_AHEAD = 32


@inline
def _split(coordinates: np.ndarray, at: int, scale: float) -> Any:
    # Clamped, so that no input, not even a NaN, indexes outside the table.
    position = minimum(maximum(load(coordinates, at, LANES), 0.0), 1.0) * scale + 0.5
    cell = round_down(position)
    return to_int(cell), (1.0 - (position - cell), position - cell)


@leaf
def _find_corners(
    coordinates: np.ndarray,  # [3, n], padded to whole blocks
    start: int,
    scale: float,
    extent: tuple[int, int, int],
    offsets: np.ndarray,  # [9, _POINTS], out: where each corner's row starts in the flat table
    weights: np.ndarray,  # [8, _POINTS], out
) -> None:
    first, size, side = extent
    y_stride, z_stride = (side, side * side) if side else (PRIME_Y, PRIME_Z)
    for i in range(0, _POINTS, LANES):
        x, x_shares = _split(coordinates, start + i, scale)
        y, y_shares = _split(coordinates, coordinates.shape[1] + start + i, scale)
        z, z_shares = _split(coordinates, 2 * coordinates.shape[1] + start + i, scale)
        y, z = y * y_stride, z * z_stride
        xs, ys, zs = (x, x + 1), (y, y + y_stride), (z, z + z_stride)
        for corner in range(8):
            a, b, c = corner & 1, corner >> 1 & 1, corner >> 2
            dense = xs[a] + ys[b] + zs[c]
            row = if_above(size, dense, dense, dense - size) if side else (xs[a] ^ ys[b] ^ zs[c]) & (size - 1)
            store(offsets, corner * _POINTS + i, (row + first) * FEATURES)
            store(weights, corner * _POINTS + i, x_shares[a] * y_shares[b] * z_shares[c])


@inline
def _fetch_ahead(table: np.ndarray, offsets: np.ndarray, i: int) -> None:
    for corner in range(8):
        prefetch(table, offsets.flat[uintp(corner * _POINTS + i + _AHEAD)])


@inline
def _scratch(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (
        np.zeros((3, count + _POINTS), np.float32),
        np.zeros((9, _POINTS), np.int32),  # `_fetch_ahead` reads past the last corner's row
        np.empty((8, _POINTS), np.float32),
    )


@inline
def _extent(extents: np.ndarray, level: int) -> tuple[int, int, int]:
    return extents[level, 0], extents[level, 1], extents[level, 2]


@inline
def _copy_point(points: np.ndarray, index: int, coordinates: np.ndarray, slot: int) -> None:
    for axis in range(3):
        coordinates[axis, np.uintp(slot)] = points[np.uintp(index), axis]


@kernel
def encode(
    thread: Thread,
    points: np.ndarray,
    table: np.ndarray,
    scales: np.ndarray,
    extents: np.ndarray,
    features: np.ndarray,
) -> None:
    first, last = own_share(len(points), thread)
    coordinates, offsets, weights = _scratch(last - first)
    for i in range(first, last):
        _copy_point(points, i, coordinates, i - first)
    for level in range(len(scales)):
        is_hashed = extents[level, 2] == 0
        for start in range(first, last, _POINTS):
            _find_corners(coordinates, start - first, scales[level], _extent(extents, level), offsets, weights)
            for i in range(min(_POINTS, last - start)):
                if is_hashed:
                    _fetch_ahead(table, offsets, i)
                value = zeros(FEATURES)
                for corner in range(8):
                    at = uintp(corner * _POINTS + i)
                    value += load(table, offsets.flat[at], FEATURES) * weights.flat[at]
                store(features, (level * len(points) + start + i) * FEATURES, value)


@kernel
def encode_table_gradient(
    thread: Thread,
    points: np.ndarray,
    scales: np.ndarray,
    extents: np.ndarray,
    d_features: np.ndarray,
    d_table: np.ndarray,
) -> None:
    # A thread owns whole levels, so nothing races and the sums come out the same every time.
    part, parts = thread
    if part >= len(scales):
        return
    coordinates, offsets, weights = _scratch(len(points))
    live, count = np.empty(len(points), np.intp), 0
    for i in range(len(points)):
        is_live = False
        for level in range(part, len(scales), parts):
            is_live |= any_nonzero(load(d_features, (level * len(points) + i) * FEATURES, FEATURES))
        _copy_point(points, i, coordinates, count)
        live[count] = i
        count += is_live
    for level in range(part, len(scales), parts):
        is_hashed = extents[level, 2] == 0
        for start in range(0, count, _POINTS):
            _find_corners(coordinates, start, scales[level], _extent(extents, level), offsets, weights)
            for i in range(min(_POINTS, count - start)):
                if is_hashed:
                    _fetch_ahead(d_table, offsets, i)
                gradient = load(d_features, (level * len(points) + live[start + i]) * FEATURES, FEATURES)
                for corner in range(8):
                    at = uintp(corner * _POINTS + i)
                    row = offsets.flat[at]
                    store(d_table, row, load(d_table, row, FEATURES) + gradient * weights.flat[at])


@inline
def _weight_slope(weights: np.ndarray, i: int, corner: int, axis_bit: int) -> float:
    """Along an axis. The two weights of that edge add up to its share in the other two axes."""
    edge = weights.flat[uintp(corner * _POINTS + i)] + weights.flat[uintp((corner ^ axis_bit) * _POINTS + i)]
    return edge if corner & axis_bit else -edge


@kernel
def encode_point_gradient(
    thread: Thread,
    points: np.ndarray,
    table: np.ndarray,
    scales: np.ndarray,
    extents: np.ndarray,
    d_features: np.ndarray,
    d_points: np.ndarray,
) -> None:
    first, last = own_share(len(points), thread)
    coordinates, offsets, weights = _scratch(last - first)
    for i in range(first, last):
        _copy_point(points, i, coordinates, i - first)
    for level, scale in enumerate(scales):
        for start in range(first, last, _POINTS):
            _find_corners(coordinates, start - first, scale, _extent(extents, level), offsets, weights)
            for i in range(min(_POINTS, last - start)):
                gradient = load(d_features, (level * len(points) + start + i) * FEATURES, FEATURES)
                x = y = z = zeros(FEATURES)
                for corner in range(8):
                    row = load(table, offsets.flat[uintp(corner * _POINTS + i)], FEATURES)
                    x += row * _weight_slope(weights, i, corner, intp(1))
                    y += row * _weight_slope(weights, i, corner, intp(2))
                    z += row * _weight_slope(weights, i, corner, intp(4))
                point = uintp(start + i)
                d_points[point, 0] += total(x * gradient) * scale
                d_points[point, 1] += total(y * gradient) * scale
                d_points[point, 2] += total(z * gradient) * scale

"""The hash grid. A program takes one level of a block of points."""

import triton
import triton.language as tl
from torch import Tensor

from radnerf_ns.kernels import hash_levels

_BLOCK = 128
FEATURES = tl.constexpr(hash_levels.FEATURES)
PRIME_Y, PRIME_Z = tl.constexpr(hash_levels.PRIME_Y), tl.constexpr(hash_levels.PRIME_Z)


@triton.jit
def _split(coordinates, is_point, scale):
    # Clamped, so that no input indexes outside the table.
    position = tl.minimum(tl.maximum(tl.load(coordinates, is_point, 0), 0.0), 1.0) * scale + 0.5
    cell = tl.floor(position)
    return cell.to(tl.uint32), position - cell


@triton.jit
def _locate(points, scales, extents, level, point, count):
    """For points number `point` [BLOCK, 1]: which exist, where their features lie, and their cells on the level."""
    is_point, scale = point < count, tl.load(scales + level)
    x, x_share = _split(points + 3 * point, is_point, scale)
    y, y_share = _split(points + 3 * point + 1, is_point, scale)
    z, z_share = _split(points + 3 * point + 2, is_point, scale)
    first, size, side = tl.load(extents + 3 * level), tl.load(extents + 3 * level + 1), tl.load(extents + 3 * level + 2)
    slots = (level.to(tl.int64) * count + point) * FEATURES + tl.arange(0, FEATURES)[None, :]
    cells = x, y, z, first, size.to(tl.uint32), side.to(tl.uint32)
    return is_point, slots, cells, (x_share, y_share, z_share)


@triton.jit
def _block(index, BLOCK: tl.constexpr):
    return index.to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]


@triton.jit
def _corner(cells, shares, i, j, k):
    """The offsets [BLOCK, FEATURES] in the table of corner (i, j, k), each 0 or 1, and its share along each axis."""
    x, y, z, first, size, side = cells
    x, y, z = x + i, y + j, z + k
    dense = x + side * (y + side * z)
    row = tl.where(side > 0, tl.where(dense < size, dense, dense - size), (x ^ y * PRIME_Y ^ z * PRIME_Z) & (size - 1))
    return (
        (first + row.to(tl.int32)) * FEATURES + tl.arange(0, FEATURES)[None, :],
        tl.where(i == 1, shares[0], 1 - shares[0]),
        tl.where(j == 1, shares[1], 1 - shares[1]),
        tl.where(k == 1, shares[2], 1 - shares[2]),
    )


@triton.jit(do_not_specialize=["count"])
def _gather(points, table, scales, extents, features, count, BLOCK: tl.constexpr):
    level = tl.program_id(1)  # levels run in turn, so each stays in L2
    is_point, slots, cells, shares = _locate(points, scales, extents, level, _block(tl.program_id(0), BLOCK), count)
    value = tl.zeros((BLOCK, FEATURES), tl.float32)
    for corner in tl.static_range(8):
        offsets, a, b, c = _corner(cells, shares, corner & 1, corner >> 1 & 1, corner >> 2)
        value += tl.load(table + offsets) * (a * b * c)
    tl.store(features + slots, value, is_point)


@triton.jit(do_not_specialize=["count"])
def _scatter(points, scales, extents, d_features, d_table, count, LEVELS: tl.constexpr, BLOCK: tl.constexpr):
    # Levels run side by side, so that the contended adds of coarse levels overlap with the rest. A point takes two
    # neighbouring threads, one for each x: their rows are mostly adjacent, and then share a memory transaction.
    level, thread = tl.program_id(0) % LEVELS, _block(tl.program_id(0) // LEVELS, BLOCK)
    is_point, slots, cells, shares = _locate(points, scales, extents, level, thread // 2, count)
    gradient = tl.load(d_features + slots, is_point, 0)
    is_live = tl.sum(tl.abs(gradient), 1)[:, None] != 0  # the same across a row, so sm_90 adds it in one instruction
    for corner in tl.static_range(4):
        offsets, a, b, c = _corner(cells, shares, (thread % 2).to(tl.uint32), corner & 1, corner >> 1)
        tl.atomic_add(d_table + offsets, gradient * (a * b * c), is_live, sem="relaxed")


@triton.jit(do_not_specialize=["count"])
def _add_slopes(points, table, scales, extents, d_features, d_points, count, BLOCK: tl.constexpr):
    level, point = tl.program_id(1), _block(tl.program_id(0), BLOCK)
    is_point, slots, cells, shares = _locate(points, scales, extents, level, point, count)
    gradient = tl.load(d_features + slots, is_point, 0) * tl.load(scales + level)
    dx, dy, dz = tl.zeros((BLOCK, 1), tl.float32), tl.zeros((BLOCK, 1), tl.float32), tl.zeros((BLOCK, 1), tl.float32)
    for corner in tl.static_range(8):
        offsets, a, b, c = _corner(cells, shares, corner & 1, corner >> 1 & 1, corner >> 2)
        value = tl.sum(tl.load(table + offsets) * gradient, 1)[:, None]
        dx += value * b * c * (1 if corner & 1 else -1)
        dy += value * a * c * (1 if corner & 2 else -1)
        dz += value * a * b * (1 if corner & 4 else -1)
    tl.atomic_add(d_points + 3 * point, dx, is_point, sem="relaxed")
    tl.atomic_add(d_points + 3 * point + 1, dy, is_point, sem="relaxed")
    tl.atomic_add(d_points + 3 * point + 2, dz, is_point, sem="relaxed")


def encode(points: Tensor, table: Tensor, scales: Tensor, *others: Tensor) -> None:
    _gather[triton.cdiv(len(points), _BLOCK), len(scales)](points, table, scales, *others, len(points), _BLOCK)


def encode_table_gradient(points: Tensor, scales: Tensor, *others: Tensor) -> None:
    programs = triton.cdiv(2 * len(points), _BLOCK) * len(scales)
    _scatter[(programs,)](points, scales, *others, len(points), len(scales), _BLOCK)


def encode_point_gradient(points: Tensor, table: Tensor, scales: Tensor, *others: Tensor) -> None:
    _add_slopes[triton.cdiv(len(points), _BLOCK), len(scales)](points, table, scales, *others, len(points), _BLOCK)

"""The hash grid. A program takes one level of a block of points, and levels run in turn, so each stays in L2."""

import triton
import triton.language as tl
from torch import Tensor

from radnerf_ns.kernels import hash_layout

TUNE = {"block": 128, "warps": 4, "interleave": 1, "paired": 1}
FEATURES = tl.constexpr(hash_layout.FEATURES)
PRIME_Y, PRIME_Z = tl.constexpr(hash_layout.PRIME_Y), tl.constexpr(hash_layout.PRIME_Z)


@triton.jit
def _split(coordinates, is_point, scale):
    # Clamped, so that no input indexes outside the table.
    position = tl.minimum(tl.maximum(tl.load(coordinates, is_point, 0), 0.0), 1.0) * scale + 0.5
    cell = tl.floor(position)
    return cell.to(tl.uint32), position - cell


@triton.jit
def _locate(points, scales, extents, count, LEVELS: tl.constexpr, BLOCK: tl.constexpr, PAIRED: tl.constexpr):
    """This program's level, its points [BLOCK, 1], which exist, where their features lie, and their cells.

    With PAIRED each point takes two rows, and the second starts one cell further in x.
    """
    if LEVELS:
        level, block = tl.program_id(0) % LEVELS, tl.program_id(0) // LEVELS
    else:
        level, block = tl.program_id(1), tl.program_id(0)
    row = block.to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    point = row // 2 if PAIRED else row
    is_point, scale = point < count, tl.load(scales + level)
    x, x_share = _split(points + 3 * point, is_point, scale)
    y, y_share = _split(points + 3 * point + 1, is_point, scale)
    z, z_share = _split(points + 3 * point + 2, is_point, scale)
    if PAIRED:
        x, x_share = x + (row % 2).to(tl.uint32), tl.where(row % 2 == 1, 1 - x_share, x_share)
    first, size, side = tl.load(extents + 3 * level), tl.load(extents + 3 * level + 1), tl.load(extents + 3 * level + 2)
    slots = (level.to(tl.int64) * count + point) * FEATURES + tl.arange(0, FEATURES)[None, :]
    return (
        level,
        point,
        is_point,
        slots,
        (x, y, z, first, size.to(tl.uint32), side.to(tl.uint32)),
        (x_share, y_share, z_share),
    )


@triton.jit
def _corner(cells, shares, CORNER: tl.constexpr):
    """A corner's offsets [BLOCK, FEATURES] in the table, and its share along each axis."""
    x, y, z, first, size, side = cells
    x, y, z = x + (CORNER & 1), y + (CORNER >> 1 & 1), z + (CORNER >> 2)
    dense = x + side * (y + side * z)
    row = tl.where(side > 0, tl.where(dense < size, dense, dense - size), (x ^ y * PRIME_Y ^ z * PRIME_Z) & (size - 1))
    return (
        (first + row.to(tl.int32)) * FEATURES + tl.arange(0, FEATURES)[None, :],
        shares[0] if CORNER & 1 else 1 - shares[0],
        shares[1] if CORNER & 2 else 1 - shares[1],
        shares[2] if CORNER & 4 else 1 - shares[2],
    )


@triton.jit
def _gather(
    points,
    table,
    scales,
    extents,
    level_weights,
    features,
    count,
    LEVELS: tl.constexpr,
    BLOCK: tl.constexpr,
    PAIRED: tl.constexpr,
):
    level, _, is_point, slots, cells, shares = _locate(points, scales, extents, count, LEVELS, BLOCK, PAIRED)
    level_weight, value = tl.load(level_weights + level), tl.zeros((BLOCK, FEATURES), tl.float32)
    if level_weight != 0:
        for corner in tl.static_range(8):
            offsets, a, b, c = _corner(cells, shares, corner)
            value += tl.load(table + offsets) * (a * b * c)
    tl.store(features + slots, value * level_weight, is_point)


@triton.jit
def _scatter(
    points,
    scales,
    extents,
    level_weights,
    d_features,
    d_table,
    count,
    LEVELS: tl.constexpr,
    BLOCK: tl.constexpr,
    PAIRED: tl.constexpr,
):
    level, _, is_point, slots, cells, shares = _locate(points, scales, extents, count, LEVELS, BLOCK, PAIRED)
    gradient = tl.load(d_features + slots, is_point, 0) * tl.load(level_weights + level)
    is_live = tl.sum(tl.abs(gradient), 1)[:, None] != 0  # the same across a row, so sm_90 adds it in one instruction
    for corner in tl.static_range(0, 8, 2 if PAIRED else 1):
        offsets, a, b, c = _corner(cells, shares, corner)
        tl.atomic_add(d_table + offsets, gradient * (a * b * c), is_live, sem="relaxed")


@triton.jit
def _add_slopes(
    points,
    table,
    scales,
    extents,
    level_weights,
    d_features,
    d_points,
    count,
    LEVELS: tl.constexpr,
    BLOCK: tl.constexpr,
    PAIRED: tl.constexpr,
):
    level, point, is_point, slots, cells, shares = _locate(points, scales, extents, count, LEVELS, BLOCK, PAIRED)
    gain = tl.load(level_weights + level) * tl.load(scales + level)
    gradient = tl.load(d_features + slots, is_point, 0) * gain
    dx, dy, dz = tl.zeros((BLOCK, 1), tl.float32), tl.zeros((BLOCK, 1), tl.float32), tl.zeros((BLOCK, 1), tl.float32)
    for corner in tl.static_range(8):
        offsets, a, b, c = _corner(cells, shares, corner)
        value = tl.sum(tl.load(table + offsets) * gradient, 1)[:, None]
        dx += value * b * c * (1 if corner & 1 else -1)
        dy += value * a * c * (1 if corner & 2 else -1)
        dz += value * a * b * (1 if corner & 4 else -1)
    tl.atomic_add(d_points + 3 * point, dx, is_point, sem="relaxed")
    tl.atomic_add(d_points + 3 * point + 1, dy, is_point, sem="relaxed")
    tl.atomic_add(d_points + 3 * point + 2, dz, is_point, sem="relaxed")


def _launch(kernel: triton.JITFunction, features: Tensor, *arguments: Tensor) -> None:
    levels, count, _ = features.shape
    paired = kernel is _scatter and TUNE["paired"]
    inter = kernel is _scatter and TUNE["interleave"]
    blocks = triton.cdiv(count * (1 + paired), TUNE["block"])
    kernel[(blocks * levels,) if inter else (blocks, levels)](
        *arguments, count, levels * inter, TUNE["block"], paired, num_warps=TUNE["warps"]
    )


def encode(*arguments: Tensor) -> None:
    _launch(_gather, arguments[-1], *arguments)


def encode_table_gradient(*arguments: Tensor) -> None:
    _launch(_scatter, arguments[-2], *arguments)


def encode_point_gradient(*arguments: Tensor) -> None:
    _launch(_add_slopes, arguments[-2], *arguments)

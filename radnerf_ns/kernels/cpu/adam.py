"""The table's update. A cache line whose gradient is zero costs one read."""

import numpy as np
from numba import prange

from radnerf_ns.kernels.cpu.simd import (
    LANES,
    absolute,
    any_nonzero,
    if_above,
    kernel,
    load,
    serial,
    share,
    sqrt,
    store,
    zeros,
)

_BLOCK = 512


@serial
def _update_lines(
    first: int,
    last: int,
    table: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    step_size: float,
    betas: tuple[float, float],
    eps: float,
    weight_decay: float,
) -> None:
    touched = np.empty(_BLOCK, np.intp)
    for start in range(first, last, _BLOCK):
        count = 0  # listed first, because a branch on each line would be mispredicted
        for line in range(start, min(start + _BLOCK, last)):
            touched[np.uintp(count)] = line * LANES
            count += any_nonzero(load(gradient, line * LANES, LANES))
        for i in range(count):
            at = touched[i]
            g, m, v, value = (
                load(gradient, at, LANES),
                load(mean, at, LANES),
                load(square, at, LANES),
                load(table, at, LANES),
            )
            is_touched = if_above(absolute(g), 0.0, 1.0, 0.0)
            m += (g - m) * is_touched * (1 - betas[0])
            v += (g * g - v) * is_touched * (1 - betas[1])
            store(table, at, value - is_touched * step_size * (m / (sqrt(v) + eps) + value * weight_decay))
            store(mean, at, m)
            store(square, at, v)
            store(gradient, at, zeros(LANES))


@kernel
def update_table(
    threads: int,
    table: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    step_size: np.ndarray,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> None:
    # Levels are touched unevenly, so each thread takes several stripes of the table.
    stripes = 16 * threads
    for part in prange(threads):
        for stripe in range(np.intp(part), stripes, threads):
            first, last = share(table.size // LANES, stripe, stripes)
            _update_lines(first, last, table, gradient, mean, square, step_size[0], (beta1, beta2), eps, weight_decay)

"""The table's update. A cache line whose gradient is zero costs one read."""

import numpy as np

from radnerf_ns.common.cpu.jit import kernel, serial, share
from radnerf_ns.common.cpu.pool import Thread
from radnerf_ns.common.cpu.simd import LANES, absolute, any_nonzero, if_above, load, sqrt, store, zeros

_LINES = 512


@serial
def _update_lines(
    first: int,
    last: int,
    table: np.ndarray,
    gradient: np.ndarray,
    square: np.ndarray,
    step_size: float,
    decay: float,
    eps: float,
) -> None:
    touched = np.empty(_LINES, np.intp)
    for start in range(first, last, _LINES):
        count = 0  # listed first, because a branch on each line would be mispredicted
        for line in range(start, min(start + _LINES, last)):
            touched[np.uintp(count)] = line * LANES
            count += any_nonzero(load(gradient, line * LANES, LANES))
        for i in range(count):
            at = touched[i]
            g, v = load(gradient, at, LANES) if step_size else zeros(LANES), load(square, at, LANES)
            v = if_above(absolute(g), 0.0, v + (g * g - v) * (1 - decay), v)
            store(table, at, load(table, at, LANES) - g * step_size / (sqrt(v) + eps))
            store(square, at, v)
            store(gradient, at, zeros(LANES))


@kernel
def update_table(
    thread: Thread,
    table: np.ndarray,
    gradient: np.ndarray,
    square: np.ndarray,
    step_size: np.ndarray,
    decay: float,
    eps: float,
) -> None:
    # Levels are touched unevenly, so each thread takes several stripes of the table.
    stripes = 16 * thread.team_size
    for stripe in range(thread.number, stripes, thread.team_size):
        first, last = share(table.size // LANES, stripe, stripes)
        _update_lines(first, last, table, gradient, square, step_size[0], decay, eps)

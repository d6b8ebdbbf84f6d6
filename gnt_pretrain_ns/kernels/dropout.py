"""Dropout whose mask is a hash of the seed and the position, so that a gradient can make it again."""

from typing import Any

import numpy as np

from radnerf_ns.common.cpu.jit import inline, kernel, own_share
from radnerf_ns.common.cpu.pool import Thread
from radnerf_ns.common.cpu.simd import LANES, if_above, iota, load, store, to_float, to_int

_BITS = 24


@inline
def keep_factors(seed: int, at: int, rate: float) -> Any:
    """For the LANES values from `at` on: 0 with probability `rate`, else 1 / (1 - rate)."""
    x = (to_int(iota()) + at) * 0x2C1B3C6D + seed
    x = (x ^ (x >> 15)) * 0x297A2D39
    x = (x ^ (x >> 14)) * 0x5BD1E995
    return if_above(to_float(x >> (32 - _BITS)), rate * 2**_BITS, 1 / (1 - rate), 0.0)


@kernel
def drop(thread: Thread, values: np.ndarray, seed: int, rate: float, kept: np.ndarray) -> None:
    """The size is a multiple of LANES."""
    for line in range(*own_share(values.size // LANES, thread)):
        at = line * LANES
        store(kept, at, load(values, at, LANES) * keep_factors(seed, at, rate))

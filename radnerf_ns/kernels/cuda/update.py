"""The table's update. A row whose gradient is zero costs one read."""

import triton
import triton.language as tl
from torch import Tensor

from radnerf_ns.kernels.cuda.encoding import FEATURES

_BLOCK = 256


@triton.jit
def _update(table, gradient, square, step_size, decay, eps, rows, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    at = row * FEATURES + tl.arange(0, FEATURES)[None, :]
    g = tl.load(gradient + at, row < rows, 0)
    is_live = tl.sum(tl.abs(g), 1)[:, None] != 0
    size = tl.load(step_size)
    g = tl.where(size != 0, g, 0)
    v = tl.load(square + at, is_live, 0)
    v = tl.where(g != 0, v + (g * g - v) * (1 - decay), v)
    tl.store(table + at, tl.load(table + at, is_live, 0) - size * g / (tl.sqrt(v) + eps), is_live)
    tl.store(square + at, v, is_live)
    tl.store(gradient + at, tl.zeros_like(g), is_live)


def update_table(table: Tensor, *arguments: Tensor | float) -> None:
    _update[(triton.cdiv(len(table), _BLOCK),)](table, *arguments, len(table), _BLOCK)

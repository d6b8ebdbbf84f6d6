"""The table's update. A row whose gradient is zero costs one read."""

import triton
import triton.language as tl
from torch import Tensor

from radnerf_ns.kernels.cuda.encoding import FEATURES

_BLOCK = 256


@triton.jit
def _update(table, gradient, mean, square, step_size, beta1, beta2, eps, weight_decay, rows, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    at = row * FEATURES + tl.arange(0, FEATURES)[None, :]
    g = tl.load(gradient + at, row < rows, 0)
    is_live = tl.sum(tl.abs(g), 1)[:, None] != 0
    m, v, value = tl.load(mean + at, is_live, 0), tl.load(square + at, is_live, 0), tl.load(table + at, is_live, 0)
    m, v = tl.where(g != 0, m + (g - m) * (1 - beta1), m), tl.where(g != 0, v + (g * g - v) * (1 - beta2), v)
    change = tl.load(step_size) * (m / (tl.sqrt(v) + eps) + weight_decay * value)
    tl.store(table + at, tl.where(g != 0, value - change, value), is_live)
    tl.store(mean + at, m, is_live)
    tl.store(square + at, v, is_live)
    tl.store(gradient + at, tl.zeros_like(g), is_live)


def update_table(table: Tensor, *arguments: Tensor | float) -> None:
    _update[(triton.cdiv(len(table), _BLOCK),)](table, *arguments, len(table), _BLOCK)

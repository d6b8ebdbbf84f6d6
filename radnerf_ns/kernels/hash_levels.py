"""Where each level of the hash grid lies in its table. Sizes and indexing are tiny-cuda-nn's `HashGrid`."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from radnerf_ns.common.cpu.memory import aligned_zeros

FEATURES = 4
"""Floats in a row: one 16-byte load or atomic add."""
PRIME_Y, PRIME_Z = 2654435761, 805459861


class HashLevels(nn.Module):
    """Levels from `coarsest` to `finest` cells across the unit cube, each of at most 2^`log2_rows` rows.

    A point p lies at p * scale + 0.5 on a level's lattice. A level that fits is dense: corner (x, y, z) is in row
    (x + y * side + z * side^2) mod size. Otherwise it is in row (x xor y * PRIME_Y xor z * PRIME_Z) mod size.
    """

    scales: Tensor
    """[L] float32."""
    extents: Tensor
    """[L, 3] int32: first row, size, and side (0 for a hashed level)."""

    def __init__(self, *, count: int, log2_rows: int, coarsest: int, finest: int) -> None:
        super().__init__()
        self.count, self.log2_rows, self.coarsest = count, log2_rows, coarsest
        self.growth = (finest / coarsest) ** (1 / (count - 1))
        # In float32, as tiny-cuda-nn rounds: a side that differed by one would shift every later row.
        scales = np.exp2(np.arange(count, dtype=np.float32) * np.log2(np.float32(self.growth))) * coarsest - 1
        extents, self.rows = [], 0
        for scale in scales:
            side = math.ceil(scale) + 1
            size = min(math.ceil(side**3 / 8) * 8, 2**log2_rows)
            extents.append((self.rows, size, side if side**3 <= size else 0))
            self.rows += size
        self.register_buffer("scales", torch.tensor(scales, dtype=torch.float32))
        self.register_buffer("extents", torch.tensor(extents, dtype=torch.int32))


def table_zeros(rows: int, device: torch.device, columns: int = FEATURES) -> Tensor:
    """Zeros [rows, columns], in memory that suits random access."""
    if device.type != "cpu":
        return torch.zeros(rows, columns, device=device)
    # NumPy asks Linux for huge pages, which torch does not, and they spare most lookups a TLB miss.
    return torch.from_numpy(aligned_zeros(rows, columns))


def initial_table(rows: int) -> Tensor:
    return table_zeros(rows, torch.device("cpu")).uniform_(-1e-4, 1e-4)

"""Each decoder's own finest levels of the hash grid. On a long path, distant views seldom agree to a pixel."""

import torch
from torch import Tensor, nn

from radnerf_ns.kernels.hash_levels import HashLevels, initial_table
from radnerf_ns.kernels.interface import Backend


class OwnLevels(nn.Module):
    """Each decoder sees the scene at half size and shifted, in a hash grid of twice the resolution.

    So the decoders hash to different rows of one table, which each fills as far as its part of the scene needs.
    """

    shifts: Tensor

    def __init__(
        self, backend: Backend, *, decoders: int, count: int, log2_rows: int, coarsest: int, finest: int
    ) -> None:
        super().__init__()
        self.backend = backend
        self.levels = HashLevels(count=count, log2_rows=log2_rows, coarsest=2 * coarsest, finest=2 * finest)
        self.table = nn.Parameter(initial_table(self.levels.rows))
        self.register_buffer("shifts", torch.rand(decoders, 1, 3) / 2)

    def forward(self, points: Tensor, owners: Tensor, *, learns: bool) -> Tensor:
        """Features [count, R * S, 4] at `points` [R, S, 3] of the unit cube, for the decoders `owners` [R]."""
        shifted = torch.add(self.shifts.index_select(0, owners), points, alpha=0.5)
        return self.backend.encode(shifted.view(-1, 3), self.table if learns else self.table.detach(), self.levels)

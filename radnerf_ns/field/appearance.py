"""The appearance embedding: a vector for each training photograph, which absorbs its exposure (as in NeRF-W)."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from radnerf_ns.field.proximity import shares_of_views
from radnerf_ns.field.rays import Rays

APPEARANCE = 16
"""Length of a photograph's vector."""


class AppearanceEmbedding(nn.Module):
    train_c2w: Tensor

    def __init__(self, train_c2w: Tensor) -> None:
        super().__init__()
        self.register_buffer("train_c2w", train_c2w, persistent=False)
        self.vectors = nn.Parameter(train_c2w.new_zeros(len(train_c2w), APPEARANCE))

    def forward(self, rays: Rays, views: Tensor) -> Rays:
        """Gives rays of training `views` [R] their own vectors."""
        return replace(rays, appearance=self.vectors.index_select(0, views))

    @torch.no_grad()
    def at(self, position: Tensor | None, axis: Tensor | None, near: Tensor) -> Tensor:
        """[APPEARANCE] for a camera at `position` [3] that looks along `axis`, or for no one camera the mean."""
        if position is None or axis is None:
            return self.vectors.mean(0)
        return shares_of_views(position[None], axis[None], self.train_c2w, near)[0] @ self.vectors

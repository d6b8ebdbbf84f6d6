"""The training photographs as one pool of pixels, and the order in which steps draw from it."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn


class PixelPool(nn.Module):
    """Every usable pixel, at 4 bytes each, and 4 more where a capture has masks."""

    rgba: Tensor
    """[P, 4] uint8, image after image."""
    usable: Tensor | None
    """Indices of the pixels that no mask hides, or None for all."""
    starts: Tensor
    """[V], each image's first pixel."""
    sizes: Tensor
    """[V, 2], width and height."""

    def __init__(self, sizes: Tensor) -> None:
        super().__init__()
        counts = sizes.prod(1)
        self.register_buffer("rgba", torch.empty(int(counts.sum()), 4, dtype=torch.uint8))
        self.register_buffer("sizes", sizes)
        self.register_buffer("starts", counts.cumsum(0) - counts)
        self.register_buffer("usable", None)

    def images(self) -> list[np.ndarray]:
        """Each image [height, width, 4] as a view of the pool, to read into without holding a second copy."""
        parts = self.rgba.split(self.sizes.prod(1).tolist())
        return [
            part.view(height, width, 4).numpy()
            for part, (width, height) in zip(parts, self.sizes.tolist(), strict=True)
        ]

    def hide(self, masks: Sequence[np.ndarray | None]) -> None:
        """Leaves out the pixels where an image's mask [height, width] is False."""
        if any(mask is not None for mask in masks):
            kind = np.int32 if len(self.rgba) < 2**31 else np.int64
            parts = [
                (start + (np.arange(count) if mask is None else np.flatnonzero(mask))).astype(kind)
                for start, count, mask in zip(self.starts.tolist(), self.sizes.prod(1).tolist(), masks, strict=True)
            ]
            self.usable = torch.from_numpy(np.concatenate(parts))

    def __len__(self) -> int:
        return len(self.rgba if self.usable is None else self.usable)

    def forward(self, picks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For usable pixels number `picks` [R]: their views [R], centres [R, 2] from 0 to 1, and RGBA [R, 4]."""
        pixels = picks if self.usable is None else self.usable[picks].long()
        views = torch.searchsorted(self.starts, pixels, right=True) - 1
        within, sizes = pixels - self.starts[views], self.sizes[views]
        xy = (torch.stack([within % sizes[:, 0], within // sizes[:, 0]], -1) + 0.5) / sizes
        return views, xy, self.rgba[pixels] / 255


def golden_stride(count: int) -> int:
    """A stride that visits each of `count` items once before any twice, and spreads every run of visits evenly."""
    stride = round(count * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride

"""The training photographs as one pool of pixels, and the order in which steps draw from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

_SHARE_OF_FREE_MEMORY = 0.5
"""The most that a pool takes of a card. The rest is for the optimisers, the step and evaluation."""


@dataclass(frozen=True)
class PixelBatch:
    """R pixels, as `PixelPool.forward` gives them."""

    views: Tensor
    xy: Tensor
    rgba: Tensor
    tiles: Tensor | None = None
    chances: Tensor | None = None
    """[R] each, where pixels are drawn by the errors of their tiles. An even draw would have chances of 1."""

    def mean_over_pixels(self, values: Tensor) -> Tensor:
        """An estimate of the mean over all photographs, from `values` [R]."""
        return values.mean() if self.chances is None else (values / self.chances).mean()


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
        self.register_buffer("rgba", torch.from_numpy(np.empty((int(counts.sum()), 4), np.uint8)))  # in huge pages
        self.register_buffer("sizes", sizes)
        self.register_buffer("starts", counts.cumsum(0) - counts)
        self.register_buffer("usable", None)
        self.stays_on_host = False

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

    def place(self, device: torch.device, free_bytes: float) -> None:
        """Moves to the device. Where the pixels do not fit there, only the images' places and sizes do."""
        self.stays_on_host = sum(buffer.nbytes for buffer in self.buffers()) > _SHARE_OF_FREE_MEMORY * free_bytes
        if self.stays_on_host:
            self.starts, self.sizes = self.starts.to(device), self.sizes.to(device)
        else:
            self.to(device)

    def forward(self, picks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For usable pixels number `picks` [R]: their views [R], centres [R, 2] from 0 to 1, and RGBA [R, 4]."""
        return self.decode(*self.fetch(picks))

    def fetch(self, picks: Tensor) -> tuple[Tensor, Tensor]:
        """Their indices [R] in the pool and their bytes [R, 4]: integers, so the host's are the same as a card's."""
        pixels = picks if self.usable is None else self.usable.take(picks).long()
        return pixels, self.rgba.view(torch.int32).take(pixels)[:, None].view(torch.uint8)  # a word is quicker

    def decode(self, pixels: Tensor, rgba: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        views = torch.searchsorted(self.starts, pixels, right=True) - 1
        within, sizes = pixels - self.starts.take(views), pairs_of(self.sizes, views)
        rows = within.div(sizes[:, 0], rounding_mode="trunc")
        xy = (torch.stack([within - rows * sizes[:, 0], rows], -1) + 0.5) / sizes
        return views, xy, rgba / 255


class PixelDraw:
    """A step's pixels, at `offsets` [R] from a first pick. `choose` runs before the step, and `pixels` within it.

    A recorded graph can replay `pixels`, which reads only tensors that stay put on the device.
    """

    def __init__(self, pool: PixelPool, offsets: Tensor) -> None:
        self._pool = pool
        self._offsets = offsets.to(pool.rgba.device)
        self._first_pick = self._offsets.new_zeros(())
        self._from_host = [part.to(offsets.device) for part in pool.fetch(self._picks())] if pool.stays_on_host else []

    def choose(self, first_pick: int) -> None:
        self._first_pick.fill_(first_pick)
        if self._from_host:
            for on_device, part in zip(self._from_host, self._pool.fetch(self._picks()), strict=True):
                # From pinned memory the copy does not wait for the last step. torch keeps the block until it is read.
                on_device.copy_(part.pin_memory() if on_device.is_cuda else part, non_blocking=on_device.is_cuda)

    def pixels(self) -> tuple[Tensor, Tensor, Tensor]:
        """As `PixelPool.forward` gives them."""
        return self._pool.decode(*self._from_host) if self._from_host else self._pool(self._picks())

    def _picks(self) -> Tensor:
        return (self._first_pick + self._offsets) % len(self._pool)


def pairs_of(pairs: Tensor, rows: Tensor) -> Tensor:
    """`pairs[rows]` for [V, 2]. On a card `index_select` spends a whole block of threads on each row."""
    return pairs.gather(0, rows[:, None].expand(-1, 2))


def golden_stride(count: int) -> int:
    """A stride that visits each of `count` items once before any twice, and spreads every run of visits evenly."""
    stride = round(count * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride

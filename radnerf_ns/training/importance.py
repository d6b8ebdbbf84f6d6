"""Drawing pixels by their error, so that few rays go to sky, plain walls and empty background."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from radnerf_ns.training.pixels import PixelBatch, pairs_of

CANDIDATES = 4
"""A step looks at this many pixels for each that it trains on."""
_TILE = 12
"""Pixels across. Short runs see a pixel less than once, so only its neighbours can tell its error."""
_LEARNING_RATE = 0.3
_FLOOR = 0.1
"""Of the mean error. It keeps the easy pixels from being forgotten."""
_UNSEEN = -1.0
_LEAST_ERROR = 1e-6
"""Keeps the chances defined where every error is 0."""


class PixelErrors(nn.Module):
    """The recent colour error of each tile of each training photograph."""

    errors: Tensor
    starts: Tensor
    """[V], each image's first tile."""
    tiles: Tensor
    """[V, 2], across and down."""

    def __init__(self, sizes: Tensor) -> None:
        """`sizes` [V, 2] are the images' widths and heights."""
        super().__init__()
        tiles = (sizes + _TILE - 1) // _TILE
        counts = tiles.prod(1)
        self.register_buffer("tiles", tiles, persistent=False)
        self.register_buffer("starts", counts.cumsum(0) - counts, persistent=False)
        self.register_buffer("errors", torch.full([int(counts.sum())], _UNSEEN, device=sizes.device))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if state_dict[f"{prefix}errors"].shape == self.errors.shape:  # a run may be resumed at another image size
            super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _tiles_of(self, views: Tensor, xy: Tensor) -> Tensor:
        """[n], for pixel centres `xy` [n, 2] from 0 to 1."""
        tiles = pairs_of(self.tiles, views)
        column, row = (xy * tiles).long().unbind(1)
        return self.starts.take(views) + row * tiles[:, 0] + column

    def choose(self, candidates: PixelBatch, jitter: Tensor, part: slice) -> PixelBatch:
        """A `part` of the one in CANDIDATES that systematic resampling picks. `jitter` [] runs from 0 to 1."""
        tiles = self._tiles_of(candidates.views, candidates.xy)
        errors = self.errors.take(tiles)
        is_seen = errors >= 0
        typical = errors.clamp(min=0).sum() / is_seen.sum().clamp(min=1) + _LEAST_ERROR
        chances = errors.where(is_seen, typical) + _FLOOR * typical
        chances /= chances.mean()
        above, count = chances.cumsum(0), len(tiles) // CANDIDATES
        quantiles = (torch.arange(count, device=tiles.device)[part] + jitter) * (above[-1] / count)
        picks = torch.searchsorted(above, quantiles).clamp_(max=len(tiles) - 1)
        columns = candidates.views, candidates.xy, candidates.rgba, tiles, chances
        return PixelBatch(*(column.index_select(0, picks) for column in columns))

    def update(self, tiles: Tensor, squared_errors: Tensor) -> None:
        """Learns from a step's pixels [R]. A pixel's gradient goes with its error, and not with the square."""
        errors, known = squared_errors.sqrt(), self.errors.take(tiles)
        learned = known.lerp(errors, _LEARNING_RATE).where(known >= 0, errors)
        self.errors.scatter_(0, tiles, learned.where(errors < math.inf, known))

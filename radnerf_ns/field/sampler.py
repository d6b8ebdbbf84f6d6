"""Where along a ray to sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from radnerf_ns.kernels.interface import Backend
from radnerf_ns.kernels.reference import cells_from_points

_MAX_OPTICAL_DEPTH = 0.5
"""Of one cell. A ray may graze a cell and miss what is in it, so no cell may claim all of its samples."""
_LEARNING_RATE = 0.2
_FLOOR = 0.1
"""Mass spread evenly along each ray, through which the grid finds what it has missed."""


@dataclass(frozen=True)
class Samples:
    edges: Tensor
    """[R, S + 1], in contracted distance."""
    points: Tensor
    """[R, S, 3], in the unit cube."""


class Sampler(nn.Module, ABC):
    """Places a fixed number of samples on each ray, for all decoders. Rays are in the field's own frame."""

    samples: int
    """S"""

    @abstractmethod
    def forward(self, origins: Tensor, directions: Tensor, limits: Tensor, jitter: Tensor) -> Samples:
        """For rays [R, 3] between the distances `limits` [R, 2]. `jitter` [R] runs from 0 to 1."""

    @abstractmethod
    def update(self, points: Tensor, density: Tensor) -> None:
        """Learns from a step's `points` [R, S, 3], and the greatest of the decoders' densities [R, S] there."""


class GridSampler(Sampler):
    """A coarse grid of densities, kept up to date by the training samples themselves."""

    grid: Tensor

    def __init__(self, backend: Backend, *, samples: int, side: int) -> None:
        super().__init__()
        self.backend = backend
        self.samples = samples
        self.register_buffer("grid", torch.ones(side, side, side))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        # The side follows the budget, and a run may be resumed with another.
        if (stored := state_dict.get(f"{prefix}grid")) is not None:
            state_dict[f"{prefix}grid"] = functional.interpolate(stored[None, None], self.grid.shape)[0, 0]
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def forward(self, origins: Tensor, directions: Tensor, limits: Tensor, jitter: Tensor) -> Samples:
        return Samples(
            *self.backend.sample(
                origins,
                directions,
                limits,
                jitter,
                self.grid,
                samples=self.samples,
                probes=len(self.grid),
                floor=_FLOOR,
            )
        )

    @torch.no_grad()
    def update(self, points: Tensor, density: Tensor) -> None:
        grid, cells = self.grid.view(-1), cells_from_points(points.view(-1, 3), len(self.grid))
        densest = _MAX_OPTICAL_DEPTH * len(self.grid) / 4  # contracted space is 4 wide
        seen = density.view(-1).nan_to_num().clamp_(max=densest)
        grid.scatter_(0, cells, grid.take(cells).lerp_(seen, _LEARNING_RATE))  # index_select takes one thread

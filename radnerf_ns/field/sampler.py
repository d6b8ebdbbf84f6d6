"""Where along a ray to sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from radnerf_ns.kernels.hash_levels import table_zeros
from radnerf_ns.kernels.interface import Backend
from radnerf_ns.kernels.reference import cells_from_points

_MAX_OPTICAL_DEPTH = 0.35
"""Of one cell. A ray may graze a cell and miss what is in it, so no cell may claim all of its samples."""
_LEARNING_RATE = 0.3
_FREE_DENSITY = 0.2
"""Where a depth prior has no surface. Without one, the grid starts at 1."""
_FIRST_SIDE = 32
_RAYS_PER_FACE_CELL = 6
"""A side is taken up after this many rays for each of its square's cells. Before that, most cells would be stale."""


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
        """Learns from a step's `points` [R, S, 3], and the densities [R, S] there."""

    @abstractmethod
    def start_at(self, points: Tensor) -> None:
        """Sends its first samples to surface `points` [N, 3] in the unit cube."""

    @abstractmethod
    def refine(self, rays: int) -> bool:
        """Grows to suit so many trained rays. Says whether its tensors were replaced."""

    @abstractmethod
    def warm_up(self) -> None:
        """Compiles the kernels that it will need as it grows."""


class GridSampler(Sampler):
    """A grid of densities, kept up to date by the training samples themselves. It grows from coarse to `side`."""

    grid: Tensor

    def __init__(self, backend: Backend, *, samples: int, side: int, floor: float) -> None:
        """`floor` is the mass spread evenly along each ray, through which the grid finds what it has missed."""
        super().__init__()
        self.backend = backend
        self.samples = samples
        self.side = side
        self.floor = floor
        self.register_buffer("grid", torch.ones([min(side, _FIRST_SIDE)] * 3))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if (stored := state_dict.get(f"{prefix}grid")) is not None:
            self._replace_grid(stored, min(len(stored), self.side))
            state_dict[f"{prefix}grid"] = self.grid
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def forward(self, origins: Tensor, directions: Tensor, limits: Tensor, jitter: Tensor) -> Samples:
        return self._sample(self.grid, origins, directions, limits, jitter)

    def warm_up(self) -> None:
        side, ones = len(self.grid), self.grid.new_ones
        while side < self.side:  # Triton compiles for each side
            side = min(2 * side, self.side)
            self._sample(self.grid.new_zeros(side, side, side), ones(1, 3), ones(1, 3), ones(1, 2).cumsum(1), ones(1))

    def _sample(self, grid: Tensor, origins: Tensor, directions: Tensor, limits: Tensor, jitter: Tensor) -> Samples:
        rays = origins, directions, limits, jitter
        return Samples(*self.backend.sample(*rays, grid, samples=self.samples, probes=len(grid), floor=self.floor))

    @torch.no_grad()
    def update(self, points: Tensor, density: Tensor) -> None:
        grid, cells = self.grid.view(-1), cells_from_points(points.view(-1, 3), len(self.grid))
        seen = density.view(-1).nan_to_num().clamp_(max=self._densest())
        grid.scatter_(0, cells, grid.take(cells).lerp_(seen, _LEARNING_RATE))  # index_select takes one thread

    def start_at(self, points: Tensor) -> None:
        self.grid.fill_(_FREE_DENSITY).view(-1)[cells_from_points(points, len(self.grid))] = self._densest()

    def _densest(self) -> float:
        return _MAX_OPTICAL_DEPTH * len(self.grid) / 4  # contracted space is 4 wide

    def refine(self, rays: int) -> bool:
        side = min(2 * len(self.grid), self.side)
        if is_due := side > len(self.grid) and rays >= _RAYS_PER_FACE_CELL * side**2:
            self._replace_grid(self.grid, side)
        return is_due

    def _replace_grid(self, values: Tensor, side: int) -> None:
        if side != len(values):
            values = functional.interpolate(values[None, None], side, mode="trilinear")[0, 0]
        self.grid = table_zeros(side**2, self.grid.device, side).view(side, side, side).copy_(values)

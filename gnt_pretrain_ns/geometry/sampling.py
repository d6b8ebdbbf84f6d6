"""Samples along rays. `u` is normalised disparity: 0 at the near depth, 1 at the far one, and linear in 1 / z."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class TargetRays:
    """R rays of one camera."""

    origins: Tensor
    """[R, 3]"""
    directions: Tensor
    """[R, 3], of the length that reaches a z-depth of 1."""
    disparities: Tensor
    """[2]: the inverse of the near depth, and what must be added to reach that of the far one."""
    typical: Tensor
    up: Tensor
    """[] and [3]. The typical depth and the way up serve only the task heads."""
    crop: tuple[int, int] | None = None
    """In training, the width and height in pixels that they were drawn from. Knowing it spares a wait for a card."""

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, chunk: slice) -> "TargetRays":
        return replace(self, origins=self.origins[chunk], directions=self.directions[chunk])

    def depths(self, u: Tensor) -> Tensor:
        return torch.addcmul(self.disparities[0], u, self.disparities[1]).reciprocal()

    def normalised_disparity(self, depths: Tensor) -> Tensor:
        return ((1 / depths - self.disparities[0]) / self.disparities[1]).clamp(0, 1)

    def points(self, u: Tensor) -> Tensor:
        """[3, R * S] for `u` [R, S]."""
        origins, directions = (x.T.contiguous()[..., None] for x in (self.origins, self.directions))
        return torch.addcmul(origins, directions, self.depths(u)).flatten(1)


def evenly(rays: TargetRays, count: int, jitter: bool) -> Tensor:
    """[R, count], from 0 to 1."""
    u = torch.linspace(0, 1, count, device=rays.origins.device).expand(len(rays), -1)
    return (u + (torch.rand_like(u) - 0.5) / (count - 1)).clamp_(0, 1) if jitter else u


def by_weight(weights: Tensor, count: int, uniform_share: float, jitter: bool) -> Tensor:
    """Ascending `u` [R, count], as dense as the `weights` [R, S] of evenly spaced samples, which sum to 1."""
    bins = weights.shape[1]
    mass = weights * (1 - uniform_share) + uniform_share / bins
    cumulative = functional.pad(mass.cumsum(-1), (1, 0))
    phase = torch.rand_like(mass[:, :1]) if jitter else torch.full_like(mass[:, :1], 0.5)
    quantiles = (torch.arange(count, device=mass.device) + phase) / count
    index = (torch.searchsorted(cumulative, quantiles) - 1).clamp_(0, bins - 1)
    within = (quantiles - cumulative.gather(1, index)) / mass.gather(1, index)
    return ((index + within - 0.5) / (bins - 1)).clamp_(0, 1)


def median(u: Tensor, weights: Tensor) -> Tensor:
    """The `u` [R] that has half of the weight before it. Unlike a mean, it never lies between two surfaces."""
    middles = weights.cumsum(-1) - weights / 2
    shares = (0.5 - middles[:, :-1]) / middles.diff(dim=-1).clamp(min=1e-9)  # two weights can both be 0
    return u[:, 0] + (shares.clamp(0, 1) * u.diff(dim=-1)).sum(-1)

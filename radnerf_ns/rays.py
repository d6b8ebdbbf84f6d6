"""A batch of rays, as the field takes it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Rays:
    """R rays in the cameras' frame."""

    origins: Tensor
    directions: Tensor
    """[R, 3] each, the second of unit length."""
    axes: Tensor | None = None
    """[R, 3], where each ray's camera looks. Only routing by image reads it."""
    appearance: Tensor | None = None
    """[R, APPEARANCE], if the field has appearance vectors."""
    crop: Tensor | None = None
    """[R, 2], the distances between which to render."""

    def __getitem__(self, part: slice) -> "Rays":
        return Rays(*(None if values is None else values[part] for values in vars(self).values()))  # type: ignore[arg-type]


def cameras_from_rays(origins: Tensor, directions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Takes each run of rays from one origin for a camera's. Gives positions [V, 3], axes [V, 3] and views [R]."""
    is_first = functional.pad((origins[1:] != origins[:-1]).any(-1), (1, 0), value=True)
    positions, views = origins[is_first], is_first.cumsum(0) - 1
    return positions, functional.normalize(torch.zeros_like(positions).index_add_(0, views, directions)), views

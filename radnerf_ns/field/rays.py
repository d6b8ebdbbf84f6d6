"""A batch of rays, as the field takes it."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Rays:
    """R rays in the cameras' frame."""

    origins: Tensor
    directions: Tensor
    """[R, 3] each, the second of unit length."""
    axes: Tensor | None = None
    """[R, 3], where each ray's camera looks. Only routing by image reads it."""
    appearance: Tensor | None = None
    """[R, APPEARANCE], if the field has an appearance embedding."""
    crop: Tensor | None = None
    """[R, 2], the distances between which to render."""


def axes_of(c2w: Tensor) -> Tensor:
    """Where cameras [..., 3, 4] look."""
    return -c2w[..., 2]

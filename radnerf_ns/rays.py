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
    """[R, APPEARANCE], if the field has appearance vectors."""
    crop: Tensor | None = None
    """[R, 2], the distances between which to render."""

"""Lens distortion, from ideal coordinates to those in the photograph."""

import torch
from torch import Tensor

CORNER_MARGIN = 1.1
"""Times the squared radius of an image's corners, it is the limit for `distorted`."""


def distorted(plane: Tensor, terms: Tensor) -> Tensor:
    """Coordinates [V, 2, N] by OpenCV's model. `terms` [7, V, 1, 1] are k1 to k4, p1, p2, and a squared radius.

    Beyond that radius it goes on linearly, or the polynomial would fold far points into view.
    """
    k1, k2, k3, k4, p1, p2, limit = terms
    radius2 = plane.square().sum(1, keepdim=True)
    beyond = (radius2 / limit).clamp_(min=1)
    radius2 /= beyond
    tangential = torch.cat([p2, p1], 1)
    radial = 1 + radius2 * (k1 + radius2 * (k2 + radius2 * (k3 + radius2 * k4)))
    return plane * (radial + 2 * (plane * tangential).sum(1, keepdim=True) / beyond) + tangential * radius2

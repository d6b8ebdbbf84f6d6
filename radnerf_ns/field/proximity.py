"""Blending by nearness. A camera that is no training view takes its neighbours' values, so no test pixel is fitted."""

import torch
from torch import Tensor

from radnerf_ns.field.rays import axes_of

_POWER = 4
"""Block-NeRF's. For a new camera's appearance it also scores best."""
_REACH = 4
"""A move by this many near planes, about the distance to the surfaces, counts as much as a turn by a radian."""


def shares_by_distance(points: Tensor, known: Tensor) -> Tensor:
    """For each of `points` [n, D], shares [n, m] of the `known` [m, D] that fall with a power of the distance."""
    distances = torch.cdist(points, known, compute_mode="donot_use_mm_for_euclid_dist")
    return (-_POWER * distances.clamp(min=1e-6).log()).softmax(-1)  # a known point gets itself, and not 0 / 0


def shares_of_views(positions: Tensor, axes: Tensor, train_c2w: Tensor, near: Tensor) -> Tensor:
    """For cameras at `positions` [n, 3] that look along `axes`, shares [n, V] of the training views."""
    known = torch.cat([train_c2w[..., 3] / (_REACH * near), axes_of(train_c2w)], -1)
    return shares_by_distance(torch.cat([positions / (_REACH * near), axes], -1), known)

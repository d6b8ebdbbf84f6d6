"""Blending by nearness."""

import torch
from torch import Tensor

_POWER = 4
"""Block-NeRF's. For a new camera's appearance it also scores best."""


def shares_by_distance(places: Tensor, known: Tensor) -> Tensor:
    """For each of `places` [n, D], shares [n, m] of the `known` [m, D] that fall with a power of the distance."""
    distances = torch.cdist(places, known, compute_mode="donot_use_mm_for_euclid_dist")
    return (-_POWER * distances.clamp(min=1e-6).log()).softmax(-1)  # a known place gets itself, and not 0 / 0

"""Bringing photographs to one exposure, so that a texture made of several shows no seams."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radnerf_ns.export.depth_maps import DepthMaps, is_on_surface
from radnerf_ns.scene.agreement import distances_at

_POINTS = 5000
_DARKEST, _BRIGHTEST = 0.04, 0.96
"""Beyond these a colour is noise, or clipped."""
_ROUNDS, _KNEE = 10, 6
_USUAL_MISS = 0.1
"""In logarithms. Larger ones are mostly of highlights and other surfaces."""
_OWN_SHARE = 0.01
"""What a view's own exposure counts for, beside the points that it shares. It keeps long chains from drifting."""


def exposure_gains(vertices: Tensor, maps: DepthMaps) -> Tensor:
    """[V, 3]: the factors that make the photographs agree best at a mesh's `vertices` [N, 3]."""
    points = vertices[:: len(vertices) // _POINTS + 1]
    own, theirs = distances_at(points, maps.distances, maps.cameras)
    grids = maps.cameras(points.T).mT[:, None]
    colours = functional.grid_sample(maps.colours.permute(0, 3, 1, 2), grids, "bilinear", "border", False)[:, :, 0]
    is_seen = is_on_surface(own, theirs)[:, None] & (colours > _DARKEST) & (colours < _BRIGHTEST)
    return matching_gains(colours.transpose(0, 1), is_seen.transpose(0, 1)).T


def matching_gains(values: Tensor, is_seen: Tensor) -> Tensor:
    """[C, V], for what V views show of N points [C, V, N]. It is robust least squares on the logarithms."""
    logs, weights = values.clamp(min=_DARKEST).log(), is_seen.float()
    for _ in range(_ROUNDS):
        # Each point's own brightness is a weighted mean, which leaves one equation for each view.
        shares, totals = weights / weights.sum(1, keepdim=True).clamp(min=1e-9), weights.sum(2)
        system = ((1 + _OWN_SHARE) * totals + 1e-3).diag_embed() - weights @ shares.mT
        gains = torch.linalg.solve(system, (weights * ((shares * logs).sum(1, keepdim=True) - logs)).sum(2))
        corrected = logs + gains[..., None]
        misses = corrected - (shares * corrected).sum(1, keepdim=True)
        weights = is_seen / (1 + (misses / _USUAL_MISS).square())
    return gains.exp()


def tone_curves(gains: Tensor) -> np.ndarray:
    """uint8 [256, 1, 3], a table that applies `gains` [3]. Where they brighten, it bends so that nothing clips."""
    levels = torch.linspace(0, 1, 256)[:, None, None]
    return (
        (255 * gains * levels / (1 + (gains**_KNEE - 1).clamp(min=0) * levels**_KNEE) ** (1 / _KNEE))
        .round()
        .byte()
        .numpy()
    )

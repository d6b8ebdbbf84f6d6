"""A prior from the packaged GNT's depth in the training views."""

import torch
from torch import Tensor
from torch.nn import functional

from gnt_pretrain_ns.stereo import Stereo
from radnerf_ns.common.waiting import counted
from radnerf_ns.prior.maps import DepthPrior, Lattice
from radnerf_ns.scene.projection import Projection

_TOLERANCE = 0.03
"""The share by which two views' distances to one surface differ."""
_UNCONFIRMED = 0.02
"""The weight of a depth that no other view confirms. It is a guess, but a better one than fog."""


def stereo_prior(stereo: Stereo, lattice: Lattice, cameras: Projection) -> DepthPrior:
    """Weighted by the network's confidence, and by the agreement between views."""
    c2w, shape = lattice.cameras.c2w, (-1, lattice.height, lattice.width)
    directions = torch.stack([lattice.directions(view) for view in range(len(c2w))])
    each = counted(map(stereo, c2w, directions), "Finding the depth", len(c2w))
    distances, confidence = torch.stack(list(each)).cpu().unbind(-1)
    points, maps = c2w[:, None, :, 3] + distances[..., None] * directions, distances.reshape(shape)
    agreement = torch.stack([_agreement(own, view, maps, cameras) for view, own in enumerate(points)])
    return DepthPrior(maps, (confidence * agreement).clamp(min=_UNCONFIRMED).view(shape))


def _agreement(points: Tensor, view: int, maps: Tensor, cameras: Projection) -> Tensor:
    """From 0 to 1 [N]: how well a view's `points` [N, 3] lie on the surface in another of the `maps` [V, h, w]."""
    theirs = functional.grid_sample(maps[:, None], cameras(points.T).mT[:, None], align_corners=False)[:, 0, 0]
    misses = theirs / torch.cdist(cameras.positions[..., 0], points) - 1
    misses[view] = 1
    return (-(misses / _TOLERANCE).square()).exp().amax(0)

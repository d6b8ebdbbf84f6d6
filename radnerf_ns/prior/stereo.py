"""A prior from the packaged GNT's depth in the training views."""

import torch
from torch.nn import functional

from gnt_pretrain_ns.stereo import DepthRange, Stereo
from radnerf_ns.common.dataset import CaptureDataset
from radnerf_ns.common.errors import note
from radnerf_ns.common.training.progress import COMPILING
from radnerf_ns.common.waiting import counted, waiting
from radnerf_ns.prior.maps import SURE, DepthPrior, Lattice
from radnerf_ns.scene.agreement import agreement
from radnerf_ns.scene.projection import Projection

_TOLERANCE = 0.03
"""The share by which two views' distances to one surface differ."""
_UNCONFIRMED = 0.07
"""Of the mean weight, that of a depth that no other view confirms. Where matching works, its guess beats fog."""
_LEAST_SURE = 0.03
"""With less than this share confirmed, the depth misleads more than it helps."""
_PATCH = 5
_FURTHEST = 40
"""Times the typical distance. In inverse depth, that is next to infinity."""


def ready_stereo(dataset: CaptureDataset, *, near: float, typical: float, pixels: int, device: torch.device) -> Stereo:
    """With its kernels compiled."""
    stereo = Stereo(dataset, DepthRange(near, typical, _FURTHEST * typical), pixels, device)
    with waiting(COMPILING):
        stereo.warm_up()
    return stereo


def stereo_prior(stereo: Stereo, lattice: Lattice, cameras: Projection) -> DepthPrior | None:
    """Weighted by the network's confidence and by the agreement between views. None, and a line, if that is rare."""
    c2w, shape = lattice.cameras.c2w, (-1, lattice.height, lattice.width)
    directions = torch.stack([lattice.directions(view) for view in range(len(c2w))])
    each = counted(map(stereo, c2w, directions), "Finding the depth", len(c2w))
    distances, confidence = torch.stack(list(each)).cpu().unbind(-1)
    points, maps = c2w[:, None, :, 3] + distances[..., None] * directions, distances.reshape(shape)
    others = ~torch.eye(len(c2w), dtype=torch.bool)
    agreed = [agreement(own, maps[rest], cameras[rest], _TOLERANCE) for own, rest in zip(points, others, strict=True)]
    weights = (confidence * torch.stack(agreed)).view(shape)
    # Wrong depths agree by chance here and there, and right ones in patches.
    weights *= (2 * functional.avg_pool2d(weights, _PATCH, 1, _PATCH // 2, count_include_pad=False)).clamp(max=1)
    if (weights > SURE).float().mean() < _LEAST_SURE:
        note("Training leaves out the GNT's depth, on which the views hardly agree. They may overlap too little.")
        return None
    return DepthPrior(maps, weights.clamp(min=_UNCONFIRMED * weights.mean()))

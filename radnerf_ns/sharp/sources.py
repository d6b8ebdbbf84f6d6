"""Which training photographs make a picture sharp, and how much each counts at each pixel."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from radnerf_ns.common.dataset import CaptureDataset, sizes_of
from radnerf_ns.scene.projection import Projection
from radnerf_ns.sharp.blend import blended

_SOURCES = 5
_PROBES = 12
"""Sources are chosen by how they see a lattice of so many points a side."""
_LEAST_ANGLE = 0.02
_ZOOM = 0.2
"""The angle that is as bad as being e times as far from the point, or as near."""
_BORDER = 0.02
"""A photograph fades out over this share of the way from its edge to its centre."""
_PRESENCE = 100.0
"""Weights are far above 1, below which the field's own colour comes in, until a source fades out."""
_LEAST_SIDE = 16
_MOST_DENSITY = 1.4


class Sharpener:
    def __init__(self, dataset: CaptureDataset, device: torch.device) -> None:
        """`dataset` has the training views, and no others."""
        self._dataset, self._device = dataset, device
        self._photograph = lru_cache(_SOURCES + 3)(self._read)

    @torch.no_grad()
    def __call__(self, rgb: Tensor, origins: Tensor, points: Tensor, background: Tensor) -> Tensor:
        """The picture [H, W, 3] for the field's `rgb`, whose rays go from `origins` to `points` [H, W, 3]."""
        height, width, _ = rgb.shape
        if min(height, width) < _LEAST_SIDE:
            return rgb
        cameras = Projection.of(self._dataset.cameras, self._device)  # each time, as the camera optimiser moves them
        origins, points = (each.permute(2, 0, 1) for each in (origins, points))
        probes = (functional.interpolate(each[None], _PROBES, mode="nearest-exact")[0] for each in (origins, points))
        views, shares = _chosen(_placed(cameras, *probes)[1].mean((1, 2, 3)))
        if not views:
            return rgb
        grids, weights = _placed(cameras[views], origins, points)
        sizes = sizes_of(self._dataset.cameras)[views].to(self._device)
        each = zip(views, _densities(grids, sizes).tolist(), strict=True)
        photographs = [_reduced(self._photograph(view, *background.tolist()), density) for view, density in each]
        picture = rgb.permute(2, 0, 1).contiguous()
        return blended(picture, photographs, grids, weights * shares[:, None, None, None]).permute(1, 2, 0)

    def _read(self, view: int, *background: float) -> Tensor:
        rgba, mask = self._dataset.read(view)
        image = torch.from_numpy(rgba).to(self._device).permute(2, 0, 1).contiguous() / 255
        image[:3] = image.new_tensor(background)[:, None, None].lerp(image[:3], image[3:])
        image[3] = 1 if mask is None else torch.from_numpy(mask)
        return image


def _placed(cameras: Projection, origins: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """The grids [V, 2, H, W] of `points` [3, H, W], and weights [V, 1, H, W] that favour a like angle and distance."""
    grids = cameras(points.flatten(1)).unflatten(2, points.shape[1:])
    own, theirs = points - origins, points - cameras.positions[..., None]
    near, far = own.square().sum(0), theirs.square().sum(1)
    chord = (2 - 2 * (theirs * own).sum(1) * (near * far).clamp_(min=1e-30).rsqrt_()).clamp_(min=0)
    zoom = (far / near.clamp(min=1e-30)).clamp_(min=1e-30).log_().mul_(_ZOOM / 2).square_()
    inside = ((1 - torch.maximum(*grids.abs().unbind(1))) / _BORDER).clamp_(0, 1)
    return grids, (inside * _PRESENCE / (chord + zoom + _LEAST_ANGLE**2))[:, None]


def _densities(grids: Tensor, sizes: Tensor) -> Tensor:
    """[V]: how many of each photograph's pixels typically lie across one of the picture's."""
    coarse = grids[..., ::4, ::4]
    steps = (coarse.diff(dim=3) * sizes[..., None, None] / 8).square().sum(1).sqrt()
    return steps.where(coarse[..., 1:].abs().amax(1) < 1, torch.nan).flatten(1).nanmedian(1).values.nan_to_num(1)


def _reduced(photograph: Tensor, density: float) -> Tensor:
    """To near the picture's own density, so that detail which it cannot hold does not shimmer."""
    if density <= _MOST_DENSITY:
        return photograph
    size = [math.ceil(side * _MOST_DENSITY / density) for side in photograph.shape[1:]]
    return functional.interpolate(photograph[None], size, mode="bilinear", antialias=True)[0]


def _chosen(scores: Tensor) -> tuple[list[int], Tensor]:
    """The best views, and shares that reach 0 where a view gives way to another, so a path does not flicker."""
    best, views = functional.pad(scores, (0, _SOURCES + 1)).topk(_SOURCES + 1)
    count = int((best > best[-1]).sum())
    return views[:count].tolist(), 1 - best[-1] / best[:count]

"""A run's depth in its training views, as far as the views agree on it."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.models.base_model import Model
from torch import Tensor

from radnerf_ns.common.captures.annotations import resize_nearest
from radnerf_ns.common.dataset import CaptureDataset
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.waiting import counted
from radnerf_ns.export.sky import is_sky, shows_sky
from radnerf_ns.field.rays import axes_of
from radnerf_ns.scene.agreement import agreement
from radnerf_ns.scene.projection import Projection

_RAYS, _LEAST_RAYS, _MOST_VIEWS = 2e6, 20_000, 120
_NEIGHBOURS, _TOLERANCE = 6, 0.03
_FURTHEST = 5
"""Times the median distance. Beyond lie the sky and the horizon, which would leave the rest no detail."""


@dataclass(frozen=True, kw_only=True)
class DepthMaps:
    """V of a dataset's views, all at one size."""

    views: list[int]
    cameras: Projection
    distances: Tensor
    """[V, h, w], along the rays. Infinite where a ray meets nothing, and NaN where that is not known."""
    points: Tensor
    """[V, h, w, 3]"""
    colours: Tensor
    """[V, h, w, 3], the photographs'."""
    labels: Tensor | None
    """Likewise, the classes' colours."""


@torch.no_grad()
def render_depth_maps(model: Model, dataset: CaptureDataset, up: np.ndarray) -> DepthMaps:
    views = spread_views(dataset.cameras.camera_to_worlds, _MOST_VIEWS)
    cameras = at_one_size(dataset.cameras[torch.tensor(views)], max(_RAYS / len(views), _LEAST_RAYS))
    each = [
        _rendered(model, dataset, view, cameras[n : n + 1])
        for n, view in enumerate(counted(views, "Rendering depth", len(views)))
    ]
    maps = {name: torch.stack([view[name] for view in each]) for name in each[0]}
    projection, distances = Projection.of(cameras, torch.device("cpu")), maps["distances"]
    c2w, photographs, points = cameras.camera_to_worlds, maps["photographs"], maps["points"]
    stations, zenith = _stations(c2w), torch.from_numpy(up).float()
    nearest = torch.cdist(stations, stations).fill_diagonal_(-1).argsort(1)[:, 1:]
    sky = torch.stack(
        [
            is_sky(photographs[view], c2w[view, :, 3], points[view], zenith, photographs[others], projection[others])
            for view, others in enumerate(nearest[:, : 2 * _NEIGHBOURS : 2])  # further apart, for more parallax
        ]
    )
    if shows_sky(photographs[sky], int(((points - c2w[:, None, None, :, 3]) @ zenith > 0).sum())):
        distances[sky] = torch.inf
    is_surface = distances.isfinite()
    is_kept = is_surface & (distances < _FURTHEST * distances[is_surface].median())
    for view, others in enumerate(nearest[:, :_NEIGHBOURS]):
        agreed = agreement(points[view].flatten(0, 1), distances[others], projection[others], _TOLERANCE)
        is_kept[view] &= agreed.view_as(is_kept[view]) > 0.5
    if not is_kept.any():
        raise InputError("This run's views agree on no surface. Train it for longer.")
    return DepthMaps(
        views=views,
        cameras=projection,
        distances=distances.where(is_kept | ~is_surface, torch.nan),
        points=points,
        colours=photographs,
        labels=maps.get("labels"),
    )


def _rendered(model: Model, dataset: CaptureDataset, view: int, camera: Cameras) -> dict[str, Tensor]:
    outputs, rays = model.get_outputs_for_camera(camera.to(model.device)), camera.generate_rays(0)
    depth = outputs["depth"].cpu()
    distances = depth.where(outputs["accumulation"].cpu() > 0.5, torch.inf)[..., 0]
    data, size = dataset.get_data(view), (depth.shape[1], len(depth))
    if "mask" in data:
        is_hidden = torch.from_numpy(resize_nearest(data["mask"][..., 0].byte().numpy(), size) == 0)
        distances[is_hidden] = torch.inf if dataset.masking.masks_cut_out else torch.nan
    pictures = {"photographs": torch.from_numpy(cv2.resize(data["image"].numpy(), size, interpolation=cv2.INTER_AREA))}
    pictures |= {"labels": outputs["labels"].cpu()} if "labels" in outputs else {}
    return pictures | {"distances": distances, "points": rays.origins + depth * rays.directions}


def is_on_surface(own: Tensor, theirs: Tensor) -> Tensor:
    """Whether views see points, from the two distances that `distances_at` gives."""
    return (theirs / own - 1).abs() < _TOLERANCE


def spread_views(c2w: Tensor, count: int) -> list[int]:
    """At most so many of cameras [V, 3, 4], each as far as can be from those before, in position and direction."""
    poses = _stations(c2w)
    chosen, nearest = [0], torch.full([len(c2w)], torch.inf)
    while len(chosen) < min(count, len(c2w)):
        nearest = nearest.minimum((poses - poses[chosen[-1]]).norm(dim=1))
        nearest[chosen[-1]] = -1
        chosen.append(int(nearest.argmax()))
    return sorted(chosen)


def _stations(c2w: Tensor) -> Tensor:
    """[V, 6], whose distances tell how unlike two cameras' pictures are."""
    return torch.cat([c2w[..., 3], axes_of(c2w)], 1)


def at_one_size(cameras: Cameras, pixels: float) -> Cameras:
    """The same views with at most so many pixels, in the typical one's shape."""
    typical = [int(sides.median()) for sides in (cameras.width, cameras.height)]
    shrink = min(1.0, math.sqrt(pixels / math.prod(typical)))
    width, height = (torch.full_like(cameras.width, math.ceil(shrink * side)) for side in typical)
    across, down = width / cameras.width, height / cameras.height
    return replace(
        cameras,
        fx=cameras.fx * across,
        fy=cameras.fy * down,
        cx=cameras.cx * across,
        cy=cameras.cy * down,
        width=width,
        height=height,
    )

"""Sparse surface points from photographs whose poses are known.

Each of a few anchor views is matched with two partners. A feature becomes a point when both partners' rays meet
the anchor's ray at the same place: a false match can lie on one epipolar line by chance, but rarely on two.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from radnerf_ns.common.captures.features import (
    Features,
    evenly_spaced,
    mutual_matches,
    robust_features,
    strongest_features,
)

Directions = Callable[[int, np.ndarray], np.ndarray]
"""Maps a view's index and pixel coordinates [M,2] (x right, y down, centres at +0.5) to unit world directions [M,3]."""

MAX_VIEWS = 400
MAX_POINTS_PER_ANCHOR = 64  # so that richly textured views do not outvote plain ones
TOLERANCE_PIXELS = 2.0
MIN_PARALLAX_PIXELS = 6.0
BEST_PARALLAX = np.radians(6)
_MOSTLY_FOREGROUND = 0.7
_SKYLINE = 10
"""Points that are this many times further than the near ones are a skyline."""


@dataclass(frozen=True)
class _Sighted:
    features: Features
    origin: np.ndarray  # [3]
    rays: np.ndarray  # [M,3]
    pixel_angle: float  # radians that a pixel of the reduced image spans


def triangulate(
    images: Sequence[np.ndarray] | Mapping[int, np.ndarray],
    origins: np.ndarray,
    directions: Directions,
    *,
    axes: np.ndarray | None = None,
    anchors: int = 24,
    detect: Callable[[np.ndarray], Features] = strongest_features,
    nearness: float = 0.5,
) -> tuple[np.ndarray, np.ndarray]:
    """Return surface points [N,3] and each one's distance [N] from the camera that saw it. N may be 0.

    `images` are uint8 [H,W,3 or 4], and `origins` [V,3] are the cameras' centres. Given their unit `axes` [V,3],
    it looks at no more than three images for each anchor. Partners are chosen for the `nearness` quantile of the
    distances found so far.
    """
    points, distances = [np.empty((0, 3))], [np.empty(0)]
    views = evenly_spaced(np.arange(len(origins)), MAX_VIEWS).tolist()
    centres = np.asarray(origins, np.float64)[views]
    if len(np.unique(centres, axis=0)) < 2:
        return points[0], distances[0]
    if axes is None:
        axes = np.concatenate([directions(view, _size(images[view])[None] / 2) for view in views])
    else:
        axes = axes[views]

    @cache
    def features(index: int) -> _Sighted:
        image = images[views[index]]
        return _sighted(detect(image), centres[index], _size(image), lambda xy: directions(views[index], xy))

    # The right baseline depends on the scene's distance, so each anchor starts from what the earlier ones found.
    typical = [float(np.linalg.norm(centres.std(axis=0)))]
    for index in evenly_spaced(np.arange(len(views)), anchors).tolist():
        anchor = features(index)
        partners = _choose_partners(centres, axes, index, float(np.quantile(typical, nearness)))
        distance, parallax = _agreed_distances(anchor, [features(partner) for partner in partners])
        if (parallax > 0).any():
            typical.append(float(np.quantile(distance[parallax > 0], nearness)))
        kept = evenly_spaced(np.flatnonzero(parallax > MIN_PARALLAX_PIXELS), MAX_POINTS_PER_ANCHOR)
        points.append(anchor.origin + distance[kept, None] * anchor.rays[kept])
        distances.append(distance[kept])
    return np.concatenate(points), np.concatenate(distances)


def triangulate_foreground(
    images: Sequence[np.ndarray] | Mapping[int, np.ndarray],
    origins: np.ndarray,
    directions: Directions,
    axes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Likewise, but slower. Near things change most between views, so they need SIFT and near partners."""
    return triangulate(images, origins, directions, axes=axes, detect=robust_features, nearness=0.1)


def is_foreground(distances: np.ndarray) -> np.ndarray:
    """Which of the points at these distances [N] from a camera are no skyline."""
    return distances <= _SKYLINE * np.quantile(distances, 0.02) if len(distances) else np.zeros(0, bool)


def _has_skyline(distances: np.ndarray) -> bool:
    return len(distances) > 0 and is_foreground(distances).mean() < _MOSTLY_FOREGROUND


def may_miss_foreground(distances: np.ndarray, origins: np.ndarray) -> bool:
    """Whether a skyline has chosen the partners, or may be all that was matched: the cameras moved so little for it."""
    span = float(np.ptp(origins, axis=0).max())
    return _has_skyline(distances) or bool(len(distances) and np.quantile(distances, 0.02) > _SKYLINE / 2 * span)


def _size(image: np.ndarray) -> np.ndarray:
    return np.array(image.shape[1::-1])


def _angle(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(-1))


def _choose_partners(centres: np.ndarray, axes: np.ndarray, anchor: int, distance: float) -> list[int]:
    """The two views that best see the point at `distance` on the anchor's axis: centred, as large, from the side."""
    sight = centres[anchor] + distance * axes[anchor] - centres
    parallax = _angle(sight, axes[anchor]) + 1e-3  # keeps the logarithm finite for views on the axis
    zoom = np.linalg.norm(sight, axis=-1) / distance + 1e-3
    cost = np.log(parallax / BEST_PARALLAX) ** 2 + (_angle(sight, axes) / 0.2) ** 2 + (np.log(zoom) / 0.2) ** 2
    order = np.argsort(cost.round(3), kind="stable")  # rounded, so that float noise does not break a rig's ties
    return order[(centres[order] != centres[anchor]).any(-1)][:2].tolist()


def _sighted(
    features: Features, origin: np.ndarray, size: np.ndarray, directions: Callable[[np.ndarray], np.ndarray]
) -> _Sighted:
    xy = np.concatenate([features.xy, [size / 2, size / 2 + 0.5**0.5 * features.pixel]])
    rays = np.asarray(directions(xy), np.float64)
    return _Sighted(features, origin, rays[:-2], float(_angle(rays[-2], rays[-1])))


def _match(anchor: _Sighted, partner: _Sighted) -> np.ndarray:
    """The partner's ray [M,3] for each of the anchor's features, or NaN where they are not each other's best match."""
    rays = np.full_like(anchor.rays, np.nan)
    own, other = mutual_matches(anchor.features, partner.features)
    rays[own] = partner.rays[other]
    return rays


def _agreed_distances(anchor: _Sighted, partners: list[_Sighted]) -> tuple[np.ndarray, np.ndarray]:
    """Distance [M] along each of the anchor's rays, and its parallax [M] in pixels: 0 unless every partner agrees."""
    rays = np.stack([_match(anchor, partner) for partner in partners])  # [P,M,3]
    baselines = np.stack([partner.origin - anchor.origin for partner in partners])[:, None]
    pixel_angles = np.array([[max(partner.pixel_angle, anchor.pixel_angle)] for partner in partners])
    # Least squares for t in (t * anchor ray - baseline) x partner ray = 0; the epsilon is for parallel rays.
    normals = np.cross(anchor.rays, rays)
    distance = (np.cross(baselines, rays) * normals).sum((0, 2)) / ((normals**2).sum((0, 2)) + 1e-12)
    sight = distance[:, None] * anchor.rays - baselines
    agreed = (distance > 0) & (_angle(sight, rays) < TOLERANCE_PIXELS * pixel_angles).all(0)
    return distance, np.where(agreed, (_angle(sight, anchor.rays) / pixel_angles).max(0), 0)

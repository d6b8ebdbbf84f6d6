"""Points on a capture's surfaces, each with its distance from the camera that sees it best."""

from collections.abc import Sequence

import numpy as np

from radnerf_ns.common.captures.features import evenly_spaced
from radnerf_ns.common.captures.triangulation import (
    Directions,
    may_miss_foreground,
    triangulate,
    triangulate_foreground,
)

Points = tuple[np.ndarray, np.ndarray]
"""[N, 3], and their distances [N]."""

_ENOUGH = 500
_MOST_OWN, _MOST_VIEWS = 4000, 400


def surface_points(
    images: Sequence[np.ndarray], positions: np.ndarray, axes: np.ndarray, directions: Directions, own: np.ndarray
) -> tuple[Points, Points]:
    """Matched points, the capture's `own` [M, 3], and if need be finer matches. And the matched ones alone."""
    found = [triangulate(images, positions, directions, axes=axes), _in_sight(own, images, positions, axes, directions)]
    distances = np.concatenate([distances for _, distances in found])
    if len(distances) < _ENOUGH or may_miss_foreground(distances, positions):
        found.append(triangulate_foreground(images, positions, directions, axes))
    return _joined(found), _joined([found[0], *found[2:]])


def _joined(parts: list[Points]) -> Points:
    points, distances = map(np.concatenate, zip(*parts, strict=True))
    return points, distances


def _in_sight(
    points: np.ndarray, images: Sequence[np.ndarray], positions: np.ndarray, axes: np.ndarray, directions: Directions
) -> tuple[np.ndarray, np.ndarray]:
    """Some of those that two training views face, and their distances from the nearer."""
    points = evenly_spaced(points, _MOST_OWN)
    distances = []
    for view in evenly_spaced(np.arange(len(positions)), _MOST_VIEWS if len(points) else 0).tolist():
        height, width = images[view].shape[:2]
        edge_cosine = (directions(view, np.array([[0, height / 2], [width / 2, 0]])) @ axes[view]).mean()
        sights = points - positions[view]
        lengths = np.linalg.norm(sights, axis=1)
        distances.append(np.where(sights @ axes[view] > edge_cosine * lengths, lengths, np.inf))
    nearest, second = np.sort([*distances, *np.full((2, len(points)), np.inf)], 0)[:2]
    return points[np.isfinite(second)], nearest[np.isfinite(second)]
